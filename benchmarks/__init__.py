"""python -m benchmarks NAME --data DIR. docs/benchmarks.md has the methods and the figures."""
