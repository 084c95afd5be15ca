"""The frame-synchronous CTC search, which turns emissions into a word lattice."""
