"""All that is on disk, and how it is read and written."""
