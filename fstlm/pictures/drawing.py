"""Writing a picture of a lattice or transducer to a file."""

from pathlib import Path

from fstlm.errors import InputError
from fstlm.files import PathLike, writing
from fstlm.lattice.dot import DEFAULT_MAX_ARCS, render
from fstlm.lattice.lattice import Lattice

FORMATS = ("svg", "png", "pdf", "dot")


def draw(lattice: Lattice, path: PathLike, *, arcs: int = DEFAULT_MAX_ARCS) -> None:
    """Draw a lattice, with its best path marked, and write the picture to a file.

    Args:
        lattice: the lattice to draw.
        path: the file to write. Its suffix chooses the format: `.svg`, `.png`, `.pdf` or `.dot`.
            `-` writes SVG to standard output.
        arcs: the number of arcs to show. A larger lattice is pruned to the best paths that fit.

    Raises:
        InputError: if `path` has another suffix, or cannot be written.
    """
    format = "svg" if str(path) == "-" else Path(path).suffix[1:].lower()
    if format not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in .{', .'.join(FORMATS)}")
    picture = render(lattice, format, arcs)
    with writing(path) as file:
        file.write(picture)
