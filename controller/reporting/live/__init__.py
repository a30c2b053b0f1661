"""The page that follows a run as it goes."""
