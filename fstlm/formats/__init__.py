"""Files: one module for each format, behind `read_lattices` and `write_lattices`."""
