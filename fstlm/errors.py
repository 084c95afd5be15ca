"""The one error that users can cause."""


class InputError(Exception):
    """A file, lattice or setting cannot be used. The message gives the place and the cause."""
