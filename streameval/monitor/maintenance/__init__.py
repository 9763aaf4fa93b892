"""Work beside the commits: sealing, trimming, rebuilding and undoing."""
