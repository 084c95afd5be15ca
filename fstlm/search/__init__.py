"""The lattice search and the beam search, with their pruning and the prefix cache."""
