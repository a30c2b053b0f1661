"""The parts of one run's report."""
