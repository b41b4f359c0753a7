"""Times packed beside its peers. See `python -m benchmarks --help` and docs/performance.md."""
