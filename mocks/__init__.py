"""The rig in software. It shares no code with the drivers or the fit, so errors cannot cancel."""
