"""File formats, one module each. `read_lattices` and `write_lattices` choose among them."""
