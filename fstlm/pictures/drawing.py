"""Writing a picture of a lattice or transducer to a file."""

from pathlib import Path

from fstlm.errors import InputError
from fstlm.files import PathLike, writing
from fstlm.lattice.dot import ARCS, render
from fstlm.lattice.lattice import Lattice

FORMATS = ("svg", "png", "pdf", "dot")


def draw(lattice: Lattice, path: PathLike, *, arcs: int = ARCS) -> None:
    """Write a picture, as `.svg`, `.png`, `.pdf` or `.dot`, with the best path marked.

    A larger lattice is pruned to its best paths that fit in `arcs` arcs.
    """
    format = Path(path).suffix[1:].lower() if str(path) != "-" else "svg"
    if format not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in .{', .'.join(FORMATS)}")
    picture = render(lattice, format, arcs)
    with writing(path) as file:
        file.write(picture)
