"""The mock rig: a carriage, radios, instruments and an uplink in software.

It shares no code with the drivers or the fit, so that a mistake in one cannot hide in the other.
"""
