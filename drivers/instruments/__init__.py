"""Bench instruments as a source of levels: VNAs and SCPI meters."""
