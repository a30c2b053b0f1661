"""Reports, plots and the live page, drawn from records."""
