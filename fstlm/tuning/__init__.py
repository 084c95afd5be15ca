"""Tuning weights on a development set: the n-best pool and MERT."""
