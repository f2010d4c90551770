"""Benchmarks. Each module runs by itself, as `python -m benchmarks.<name>`."""
