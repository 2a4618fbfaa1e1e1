"""Speed, memory and detection beside the peers. Run `python -m benchmarks [TOPIC ...]`."""
