"""Learning encodings and training networks: settings, data, objectives and checkpoints."""
