"""Back-off n-gram models: their files, their tables and the look-up kernel."""
