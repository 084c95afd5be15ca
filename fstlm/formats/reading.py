"""The one way to read lattices."""

import codecs
import gc
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fstlm.errors import InputError
from fstlm.files import PathLike, Paths, as_list, decode, name_of_file, printable, reading
from fstlm.formats import columns, far, kaldi, moses, openfst, openfst_text, plf, slf, tar
from fstlm.formats.folders import files_in, in_order, key_of
from fstlm.formats.source import Source
from fstlm.formats.symbol_tables import as_table
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import Symbols
from fstlm.stream import Stream

HEAD = 2**16
FRAME_SHIFT = 0.01

Sources = Callable[[str, str, Stream], Source]


class FormatReader(NamedTuple):
    read: Callable[[Source], Iterator[Lattice]]
    recognises: Callable[[bytes], bool] = lambda head: False


# A file is read by the first that recognises its head.
READERS = {
    "far": FormatReader(far.read_far, far.is_far),
    "fst": FormatReader(openfst.read_fst, openfst.is_fst),
    "nbest": FormatReader(moses.read_nbest, moses.is_nbest),
    "search-graph": FormatReader(moses.read_search_graph, moses.is_search_graph),
    "plf": FormatReader(plf.read_plf, plf.is_plf),
    "slf": FormatReader(slf.read_slf, slf.is_slf),
    "scp": FormatReader(kaldi.read_script, kaldi.is_script),
    "kaldi": FormatReader(kaldi.read_archive, kaldi.is_archive),
    "text": FormatReader(openfst_text.read_text_fst, openfst_text.is_text_fst),
    **{
        dialect: FormatReader(partial(openfst_text.read_text_fst, dialect=dialect))
        for dialect in ("acceptor", "transducer", "k2")
    },
}


def read_lattices(
    paths: Paths,
    symbols: PathLike | Symbols | None = None,
    *,
    format: str | None = None,
    scores: str | None = None,
    frame_shift: float = FRAME_SHIFT,
    keep_going: bool = False,
) -> Iterator[Lattice]:
    """Stream the lattices of files, folders, tars or standard input (`-`), plain or compressed.

    Args:
        symbols: a symbol table or its file, for lattices that hold neither words nor a table.
        format: overrides what the content says.
        scores: `costs`, `log`, `log10` or `probabilities`, for the text formats that do not say.
        frame_shift: the seconds between two frames of a Kaldi alignment.
        keep_going: a broken lattice is not an error, unless all are. It keeps its place, as a
            lattice with no path whose `error` says why.
    """
    if format is not None and format not in READERS:
        raise InputError(f"no format is called {format!r}; choose from {', '.join(READERS)}")
    if scores is not None and scores not in columns.SCORES:
        raise InputError(f"--scores takes {', '.join(columns.SCORES)}, not {scores!r}")
    if not 0 < frame_shift < 1e3:
        raise InputError(f"--frame-shift must be a number of seconds above 0, not {frame_shift}")
    places = []
    for given in as_list(paths):
        options, path = kaldi.split_specifier(os.fspath(given))
        if path != "-" and not os.path.exists(path):  # noqa: PTH110 - Path raises for a long name
            raise InputError(f"{path}: no such file or folder")
        places.append((Path(path), "scp" if "scp" in options else "kaldi" if options else format))
    source = partial(Source, symbols=as_table(symbols), scores=scores, frame_shift=frame_shift)
    lattices = (each for path, kind in places for each in _read_path(path, kind, source))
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


def _read_path(path: Path, format: str | None, source: Sources) -> Iterator[Lattice]:
    if path.is_dir():
        return _read_files(
            {file: file for file in files_in(path)}, name_of_file(path), format, source
        )
    return _read_file(path, name_of_file(path), format, source)


def _read_files(
    files: Mapping[Path, Path], folder: str, format: str | None, source: Sources
) -> Iterator[Lattice]:
    """`files` gives where each name's content is: elsewhere, if it came from a tar."""
    for entry in in_order(files, folder):
        if isinstance(entry, Lattice):
            yield entry
        else:
            name = str(entry) if files[entry] == entry else f"{folder}/{entry}"
            yield from _read_file(files[entry], printable(name), format, source, may_be_tar=False)


def _read_file(
    path: Path, name: str, format: str | None, source: Sources, may_be_tar: bool = True
) -> Iterator[Lattice]:
    key = "1" if str(path) == "-" else key_of(Path(name))
    try:
        with reading(path, name=name) as stream:
            if may_be_tar and tar.is_tar(stream.peek(HEAD)):
                with tar.unpacked(stream) as copies:
                    yield from _read_files(copies, name, format, source)
            else:
                reader = READERS[format] if format else _recognise(stream)
                yield from _without_collecting(reader.read(source(name, key, stream)))
    except InputError as error:
        yield Lattice.unreadable(key, str(error))


def _without_collecting(lattices: Iterator[Lattice]) -> Iterator[Lattice]:
    """A reader makes a list for every line, and the garbage collector would go over them all."""
    while True:
        was_on = gc.isenabled()
        gc.disable()
        try:
            lattice = next(lattices, None)
        finally:
            if was_on:
                gc.enable()
        if lattice is None:
            return
        yield lattice


def _recognise(stream: Stream) -> FormatReader:
    stream.at_end()  # raises if the file cannot be decompressed at all
    head = stream.peek(HEAD).removeprefix(codecs.BOM_UTF8)
    for reader in READERS.values():
        if reader.recognises(head):
            return reader
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        decode(head)
    raise InputError(f"is in no lattice format that fstlm knows: {', '.join(READERS)}")
