"""Alerts: judging results against their acceptable ranges."""
