"""Reads IQ samples from radios and recordings, and estimates the SNR of pilot tones in them."""
