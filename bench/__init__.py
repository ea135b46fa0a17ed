"""h5fast's benchmarks. Run ``python -m bench --help``; docs/performance.md gives the method."""
