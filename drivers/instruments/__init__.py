"""Reads signal levels from bench instruments: network analysers (VNAs), SCPI meters or a person."""
