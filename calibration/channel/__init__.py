"""Each client's SNR along the guide, and its fit to a sweep."""
