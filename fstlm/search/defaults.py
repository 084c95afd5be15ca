"""The search's default settings, which the command line can show without loading the search."""

BEAM = 6.0
MEMORY = 512.0  # megabytes of the model's states
LATTICE_BEAM = 30.0
