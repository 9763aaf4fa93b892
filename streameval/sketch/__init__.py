"""What is kept of a set of events: a histogram that scales itself, and exact sums."""
