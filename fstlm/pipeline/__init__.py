"""Whole jobs over streams of lattices: rescoring, tuning, scoring and describing."""
