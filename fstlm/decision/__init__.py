"""Decisions that weigh all paths of a lattice: MBR and word confidences."""
