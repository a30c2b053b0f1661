"""A packet modem: OFDM with 5G's LDPC code. It does no I/O, and README.md here has the format.

A cell is one carrier of one OFDM symbol, and a grid is an array of symbols by carriers.
"""
