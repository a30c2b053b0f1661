"""A packet modem, free of I/O: OFDM with the LDPC code of 5G. README.md here has the format."""
