"""Measurements of speed and size. `python -m benchmarks [NAME...]` runs them."""
