"""Carriage firmware behind a pseudo-terminal or a socket, driving a simulated rail."""
