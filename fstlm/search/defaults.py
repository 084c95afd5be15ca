"""The search's default settings, which the command line can show without loading the search."""

BEAM = 6.0
MEMORY = 512.0  # megabytes of the models' states
TRANSFORMER_MEMORY = 2048.0
LATTICE_BEAM = 30.0
