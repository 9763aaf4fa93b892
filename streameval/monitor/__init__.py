"""Join late labels, fold events into panes, merge panes into windows, and judge alerts."""
