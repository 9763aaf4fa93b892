"""Panes: the summaries of one stretch of events each, of which windows are made."""
