"""The HTTP service: routes, access, the group commit and the run loop."""
