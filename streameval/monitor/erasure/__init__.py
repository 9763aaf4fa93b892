"""Erasing a person's events, so that no file of the state holds their ids or their fields."""
