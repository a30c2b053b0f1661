"""Channel and latency models, their fits, and measurement files."""
