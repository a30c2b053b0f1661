"""The antenna position x* and the sampling probabilities q*. No I/O."""
