"""The experiments and benchmarks behind the figures in the docs."""
