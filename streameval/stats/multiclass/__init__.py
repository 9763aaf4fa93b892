"""Models with classes, each of which is summed up and measured as a binary model is."""
