"""One module for each page of docs/benchmarks/; its `run()` yields the tables."""
