"""Training a model: its settings, the corpus, the optimisation and its checkpoints."""
