"""The ZeroMQ server, its clients and their wire format."""
