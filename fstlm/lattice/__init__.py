"""The Lattice, and what can be done with it without a model."""
