"""The demo and the benchmark, and the namespaces and processes that the tests use too."""
