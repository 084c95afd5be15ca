"""The Lattice, and the algorithms on it that need no language model."""
