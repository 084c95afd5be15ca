"""The one way to write lattices."""

import os
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from fstlm.errors import InputError
from fstlm.files import PathLike, writing
from fstlm.formats import far, openfst, openfst_text
from fstlm.lattice.graph import Lattice

# Formats that hold many lattices in a file.
ARCHIVES: dict[str, Callable[[Iterable[Lattice], BinaryIO], None]] = {"far": far.write_far}
# Formats that hold one, and the extension that their files get in a folder.
SINGLES: dict[str, tuple[Callable[[Lattice], bytes], str]] = {
    "fst": (openfst.fst_bytes, ".fst"),
    "text": (openfst_text.text_fst_bytes, ".fst.txt"),
}
WRITERS = [*ARCHIVES, *SINGLES]


def write_lattices(lattices: Iterable[Lattice], path: PathLike, format: str = "far") -> None:
    """Write lattices to a file, compressed if its name says so, or to standard output (`-`).

    For a format that holds one lattice a file, a `path` with no extension is a folder, which gets
    a file for each key. A format with one weight gets the weighted sum of the costs.
    """
    if format in ARCHIVES:
        with writing(path) as file:
            ARCHIVES[format](lattices, file)
    elif format not in SINGLES:
        raise InputError(f"cannot write the format {format!r}; choose from {', '.join(WRITERS)}")
    elif os.fspath(path) != "-" and (Path(path).is_dir() or not Path(path).suffix):
        _write_folder(lattices, Path(path), *SINGLES[format])
    else:
        first = list(islice(lattices, 2))
        if len(first) != 1:
            raise InputError(
                f"{path}: a file in the format {format} holds exactly one lattice; "
                "name a folder, with no extension"
            )
        with writing(path) as file:
            file.write(SINGLES[format][0](first[0]))


def _write_folder(
    lattices: Iterable[Lattice], folder: Path, to_bytes: Callable[[Lattice], bytes], extension: str
) -> None:
    keys = set()
    for lattice in lattices:
        if lattice.key in keys:
            raise InputError(f"{folder}: two lattices have the key {lattice.key!r}")
        keys.add(lattice.key)
        with writing(folder / (_file_name(lattice.key) + extension)) as file:
            file.write(to_bytes(lattice))


def _file_name(key: str) -> str:
    """A key can lead out of no folder, and hide no file."""
    name = "".join(quote(c, safe="") if c in "/\\%" or c < " " else c for c in key)
    return "%2E" + name[1:] if name.startswith(".") else name or "%"
