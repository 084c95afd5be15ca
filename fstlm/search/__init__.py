"""The lattice search, its kernels and the prefix cache."""
