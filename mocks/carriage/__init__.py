"""A mock carriage: firmware behind a pseudo-terminal or a socket, which drives a simulated rail."""
