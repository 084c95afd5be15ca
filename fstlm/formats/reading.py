"""The one way to read lattices."""

import codecs
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fstlm.errors import InputError
from fstlm.files import PathLike, Paths, as_list, decode, name_of_file, reading
from fstlm.formats import far, openfst, openfst_text
from fstlm.formats.folders import key_of, lattice_files
from fstlm.formats.source import Source
from fstlm.formats.symbol_tables import read_symbols
from fstlm.lattice.graph import Lattice
from fstlm.lattice.symbols import Symbols
from fstlm.stream import Stream

HEAD = 2**16


class Reader(NamedTuple):
    read: Callable[[Source], Iterator[Lattice]]
    recognises: Callable[[bytes], bool] = lambda head: False


# A file is read by the first that recognises its head.
READERS = {
    "far": Reader(far.read_far, far.is_far),
    "fst": Reader(openfst.read_fst, openfst.is_fst),
    "text": Reader(openfst_text.read_text_fst, openfst_text.is_text_fst),
    "acceptor": Reader(partial(openfst_text.read_text_fst, sides=1)),
    "transducer": Reader(partial(openfst_text.read_text_fst, sides=2)),
}


def read_lattices(
    paths: Paths,
    symbols: PathLike | Symbols | None = None,
    *,
    format: str | None = None,
    keep_going: bool = False,
) -> Iterator[Lattice]:
    """Stream the lattices of files, folders or standard input (`-`), plain or compressed.

    Args:
        symbols: a symbol table or its file, for lattices that hold neither words nor a table.
        format: overrides what the content says.
        keep_going: a broken lattice is not an error, unless all are. It keeps its place, as a
            lattice with no path whose `error` says why.
    """
    if format is not None and format not in READERS:
        raise InputError(f"no format is called {format!r}; choose from {', '.join(READERS)}")
    paths = as_list(paths)
    for path in paths:
        if os.fspath(path) != "-" and not Path(path).exists():
            raise InputError(f"{path}: no such file or folder")
    table = symbols if symbols is None or isinstance(symbols, Mapping) else read_symbols(symbols)
    lattices = (each for path in paths for each in _read_path(Path(path), table, format))
    return _checked(lattices, keep_going)


def _checked(lattices: Iterator[Lattice], keep_going: bool) -> Iterator[Lattice]:
    """Broken lattices wait for a whole one, so that a wholly unusable input is one error."""
    leading = []
    for lattice in lattices:
        leading.append(lattice)
        if not lattice.error or not keep_going:
            break
    if leading and leading[-1].error:
        others = f" (none of the {len(leading)} lattices can be read)" * (len(leading) > 1)
        raise InputError(f"{leading[0].error}{others}")
    for lattice in chain(leading, lattices):
        if lattice.error and not keep_going:
            raise InputError(lattice.error)
        yield lattice


def _read_path(path: Path, symbols: Symbols | None, format: str | None) -> Iterator[Lattice]:
    for entry in lattice_files(path) if path.is_dir() else [path]:
        if isinstance(entry, Lattice):
            yield entry
            continue
        key = "1" if str(entry) == "-" else key_of(entry)
        try:
            with reading(entry) as stream:
                reader = READERS[format] if format else _recognise(stream)
                yield from reader.read(Source(name_of_file(entry), key, stream, symbols))
        except InputError as error:
            yield Lattice.unreadable(key, str(error))


def _recognise(stream: Stream) -> Reader:
    stream.at_end()  # raises if the file cannot be decompressed at all
    head = stream.peek(HEAD).removeprefix(codecs.BOM_UTF8)
    for reader in READERS.values():
        if reader.recognises(head):
            return reader
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        decode(head)
    raise InputError(f"is in no lattice format that fstlm knows: {', '.join(READERS)}")
