"""What a run finds out with the rig: sweeps, timings, checks and drift."""
