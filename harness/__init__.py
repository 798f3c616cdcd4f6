"""Real processes, servers and faults on loopback, for the tests and the benchmarks alike."""
