"""Feeds that the monitor pulls from, each in a thread of its own."""
