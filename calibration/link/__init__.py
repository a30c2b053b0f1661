"""The rate at an SNR, and its fit to timed uploads."""
