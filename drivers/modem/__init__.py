"""A packet modem, free of I/O: OFDM with the LDPC code of 5G. docs/modem.md has the format."""
