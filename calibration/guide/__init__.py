"""The guide itself: its loss, and the standing wave that its far end reflects."""
