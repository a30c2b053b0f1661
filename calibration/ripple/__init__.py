"""The standing wave in a series of levels: which periods it may have, and what it hides."""
