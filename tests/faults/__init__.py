"""Fault campaigns on real processes and servers. `python -m tests.faults` runs them in full."""
