"""Benchmarks beside the real peers. Run `python -m bench --help` from the repository root."""
