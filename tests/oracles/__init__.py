"""Independent, slow and obvious implementations, shared by the tests and the benchmarks."""
