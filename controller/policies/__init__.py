"""Who trains and where the antenna stands. A policy decides, and the run acts."""
