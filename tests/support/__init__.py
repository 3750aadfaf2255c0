"""Real services and builders of objects, shared by the tests and the benchmarks."""
