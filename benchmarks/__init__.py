"""Benchmark scripts, and the process cluster that the tests share with them."""
