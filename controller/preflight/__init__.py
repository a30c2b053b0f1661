"""All that is read, checked and forecast for an experiment before any device is opened."""
