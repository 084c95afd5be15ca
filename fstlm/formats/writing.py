"""The one way to write lattices."""

import logging
import os
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from fstlm.errors import InputError, error_context
from fstlm.files import PathLike, is_device, writing
from fstlm.formats import far, kaldi, kaldi_writing, openfst, openfst_text, plf, slf_writing
from fstlm.formats.hypotheses import nbest_lines
from fstlm.formats.numbering import Numbering
from fstlm.formats.symbol_tables import as_table
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import Symbols

log = logging.getLogger(__name__)

NBEST = 100


def _write_nbest(lattices: Iterable[Lattice], file: BinaryIO) -> None:
    log.info("writing the %d best strings of each lattice; `fstlm nbest` takes any number", NBEST)
    for number, lattice in enumerate(lattices):
        with error_context(f"lattice {lattice.key}"):
            file.write(nbest_lines(Result(lattice.key, lattice.nbest(NBEST)), number).encode())


# Formats that hold many lattices in a file.
ARCHIVES: dict[str, Callable[[Iterable[Lattice], BinaryIO], None]] = {
    "far": far.write_far,
    "plf": plf.write_plf,
    "nbest": _write_nbest,
}
KALDI = ("kaldi", "kaldi-text")
# Formats that hold one, and the extension that their files get in a folder.
SINGLES: dict[str, tuple[Callable[[Lattice], bytes], str]] = {
    "fst": (openfst.fst_bytes, ".fst"),
    "text": (openfst_text.text_fst_bytes, ".fst.txt"),
    "slf": (slf_writing.slf_bytes, ".slf"),
}
WRITERS = [*ARCHIVES, *KALDI, *SINGLES]


def write_lattices(
    lattices: Iterable[Lattice],
    path: PathLike,
    format: str = "far",
    symbols: PathLike | Symbols | None = None,
) -> None:
    """Write lattices to a file, compressed if its name says so, or to standard output (`-`).

    For a format that holds one lattice a file, a `path` with no extension is a folder, which gets
    a file for each key. A format with one weight gets the weighted sum of the costs.

    Args:
        symbols: the table that numbers the words of a Kaldi archive. If it lacks any, a table that
            has them all is written to `path` + `.words.txt`.
    """
    if format in KALDI:
        _write_kaldi(lattices, os.fspath(path), format == "kaldi", symbols)
    elif format in ARCHIVES:
        with writing(path) as file:
            ARCHIVES[format](lattices, file)
    elif format not in SINGLES:
        raise InputError(f"cannot write the format {format!r}; choose from {', '.join(WRITERS)}")
    elif _is_folder(os.fspath(path)):
        _write_folder(lattices, Path(path), *SINGLES[format])
    else:
        chosen = lattices if format == "slf" else _only(lattices, f"{path}: a file of {format}")
        with writing(path) as file:
            file.writelines(map(SINGLES[format][0], chosen))


def _is_folder(path: str) -> bool:
    if Path(path).exists() or path == "-":
        return path != "-" and Path(path).is_dir()
    return path.endswith(os.sep) or not Path(path).suffix


def _only(lattices: Iterable[Lattice], holder: str) -> list[Lattice]:
    first = list(islice(lattices, 2))
    if len(first) != 1:
        raise InputError(f"{holder} holds exactly one lattice; name a folder, with no extension")
    return first


def _write_kaldi(
    lattices: Iterable[Lattice], name: str, binary: bool, symbols: PathLike | Symbols | None
) -> None:
    options, path = kaldi.split_specifier(name)
    if "scp" in options:
        raise InputError(f"{name}: fstlm writes archives, and no script files")
    numbering = Numbering(as_table(symbols))
    with writing(path) as file:
        kaldi_writing.write_archive(lattices, file, numbering, binary and "t" not in options)
        if numbering.grown:
            if path == "-" or is_device(path):
                raise InputError("some words have no number: give --symbols, or a file with -o")
            with writing(f"{path}.words.txt") as table:
                table.write(numbering.table())
            log.info("the archive's symbol table is %s.words.txt", path)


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
