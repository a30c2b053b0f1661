"""The modem joined to radios: a client's transmitter, and the receiver at the feed."""
