"""Pictures of lattices, of attention weights and of tuning curves."""
