"""Runs the modem on radios: a client's transmitter, and the receiver at the feed."""
