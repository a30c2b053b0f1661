"""The run folder: manifest, event log and revisions."""
