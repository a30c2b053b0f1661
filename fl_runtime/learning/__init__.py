"""Data, partitions, models, local training and test metrics."""
