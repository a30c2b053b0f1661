"""The two papers' figures, redrawn. No run or plan depends on this."""
