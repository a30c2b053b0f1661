"""One experiment from homing to report, recorded in a run folder."""
