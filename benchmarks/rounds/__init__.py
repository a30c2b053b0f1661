"""The three servers that benchmarks.round_overhead compares. Each runs as its own process."""
