"""The search's default settings, which the command line can show without loading the search."""

BEAM = 6.0
MEMORY = 512.0  # megabytes of the models' states
TRANSFORMER_MEMORY = 2048.0
LATTICE_BEAM = 30.0
WIDTH = 12  # of the beam with no lattice
FUSION_WEIGHT = 0.1  # of a language model in that
CTC_WEIGHT = 0.5
COVERAGE_THRESHOLD = 0.5
