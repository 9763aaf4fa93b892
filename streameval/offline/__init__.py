"""The monitor's numbers for events that are all there already."""
