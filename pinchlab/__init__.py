"""Hardware-in-the-loop federated learning over a pinching antenna."""
