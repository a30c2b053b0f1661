"""The modem joined to radios: a client's transmitter, and the listener at the feed."""
