"""Federated learning over ZeroMQ or a virtual clock."""
