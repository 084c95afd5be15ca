"""`read_lattices`, which opens files, folders and tars, and chooses each file's reader."""

import codecs
import gc
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fstlm.errors import InputError
from fstlm.files import (
    PathLike,
    Paths,
    as_list,
    decode_utf8,
    name_of_file,
    printable_name,
    reading,
)
from fstlm.formats import columns, far, kaldi, moses, openfst, openfst_text, plf, slf, tar
from fstlm.formats.folders import key_from_path, lattice_files_with_gaps, list_files
from fstlm.formats.lattice_file import LatticeFile
from fstlm.formats.symbol_tables import load_symbols
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import Symbols
from fstlm.stream import Stream

HEAD_BYTES = 2**16  # how much of a file is examined to detect its format
DEFAULT_FRAME_SHIFT = 0.01

# Makes a LatticeFile with the user's options, given its name, default key and stream.
FileFactory = Callable[[str, str, Stream], LatticeFile]


class FormatReader(NamedTuple):
    """The functions that read and detect one format.

    Attributes:
        read: yields the lattices of an open file.
        recognises: returns whether a file's first bytes are in this format. A format without this
            function is read only when it is asked for by name.
    """

    read: Callable[[LatticeFile], Iterator[Lattice]]
    recognises: Callable[[bytes], bool] = lambda head: False


# The order matters: a file is read by the first format that recognises it.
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
    "acceptor": FormatReader(partial(openfst_text.read_text_fst, dialect="acceptor")),
    "transducer": FormatReader(partial(openfst_text.read_text_fst, dialect="transducer")),
    "k2": FormatReader(partial(openfst_text.read_text_fst, dialect="k2")),
}


def read_lattices(
    paths: Paths,
    symbols: PathLike | Symbols | None = None,
    *,
    format: str | None = None,
    scores: str | None = None,
    frame_shift: float = DEFAULT_FRAME_SHIFT,
    keep_going: bool = False,
) -> Iterator[Lattice]:
    """Read lattices one at a time from files, folders or tar archives, plain or compressed.

    Args:
        paths: one path or several. `-` is standard input, and Kaldi's `ark:FILE` and `scp:FILE` are
            accepted too.
        symbols: a mapping from label to word, or the path of a symbol table. It is used for
            lattices that contain neither words nor a table of their own.
        format: `far`, `fst`, `text`, `acceptor`, `transducer`, `k2`, `kaldi`, `scp`, `slf`, `plf`,
            `nbest` or `search-graph`. By default it is detected from each file's content.
        scores: what the numbers are in a text format that does not say: `costs`, `log`, `log10` or
            `probabilities`. By default the format's convention applies.
        frame_shift: the seconds between two frames of a Kaldi alignment.
        keep_going: whether to go on after a lattice that cannot be read. In its place comes a
            lattice with no path, whose `error` says why.

    Returns:
        An iterator over the lattices, in the order of the input. A folder or tar is read in numeric
        order of its file names.

    Raises:
        InputError: at once, if a path does not exist, or an option or the symbol table is invalid.
            During iteration, if a lattice cannot be read; with `keep_going`, only if none can.
    """
    if format is not None and format not in READERS:
        raise InputError(f"no format is called {format!r}; choose from {', '.join(READERS)}")
    if scores is not None and scores not in columns.SCORE_TYPES:
        raise InputError(f"--scores takes {', '.join(columns.SCORE_TYPES)}, not {scores!r}")
    if not 0 < frame_shift < 1e3:
        raise InputError(f"--frame-shift must be a number of seconds above 0, not {frame_shift}")
    inputs = [_resolve_specifier(specifier, format) for specifier in as_list(paths)]
    make_file = partial(
        LatticeFile, symbols=load_symbols(symbols), score_type=scores, frame_shift=frame_shift
    )
    lattices = chain.from_iterable(
        _read_path(path, path_format, make_file) for path, path_format in inputs
    )
    return _raise_if_unreadable(lattices, keep_going)


def _resolve_specifier(specifier: PathLike, format: str | None) -> tuple[Path, str | None]:
    """Return an input's path, which must exist, and its format, which `ark:` or `scp:` sets."""
    options, path = kaldi.split_specifier(os.fspath(specifier))
    if path != "-" and not os.path.exists(path):  # noqa: PTH110 - Path raises for a long name
        raise InputError(f"{path}: no such file or folder")
    if options:
        format = "scp" if "scp" in options else "kaldi"
    return Path(path), format


def _raise_if_unreadable(lattices: Iterator[Lattice], keep_going: bool) -> Iterator[Lattice]:
    """Yield lattices, and raise InputError at an unreadable one unless `keep_going` is set.

    Unreadable lattices at the start are held back until a readable one comes, so that an input with
    nothing usable in it is a single error even with `keep_going`.
    """
    leading = []
    for lattice in lattices:
        leading.append(lattice)
        if not lattice.error or not keep_going:
            break
    if leading and leading[-1].error:
        message = f"{leading[0].error}"
        if len(leading) > 1:
            message += f" (none of the {len(leading)} lattices can be read)"
        raise InputError(message)
    for lattice in chain(leading, lattices):
        if lattice.error and not keep_going:
            raise InputError(lattice.error)
        yield lattice


def _read_path(path: Path, format: str | None, make_file: FileFactory) -> Iterator[Lattice]:
    """Yield the lattices of a file or a folder."""
    if path.is_dir():
        locations = {file: file for file in list_files(path)}
        return _read_folder(locations, name_of_file(path), format, make_file)
    return _read_file(path, name_of_file(path), format, make_file)


def _read_folder(
    locations: Mapping[Path, Path], folder: str, format: str | None, make_file: FileFactory
) -> Iterator[Lattice]:
    """Yield the lattices of a folder or an unpacked tar.

    Args:
        locations: where each file's content is: the file itself, or a tar member's temporary copy.
        folder: the name of the folder or tar, for messages.
        format: the files' format, or None to detect it.
        make_file: wraps each open file for its reader.
    """
    for entry in lattice_files_with_gaps(locations, folder):
        if isinstance(entry, Lattice):  # the placeholder for a missing file
            yield entry
            continue
        location = locations[entry]
        name = str(entry) if location == entry else f"{folder}/{entry}"
        yield from _read_file(location, printable_name(name), format, make_file, may_be_tar=False)


def _read_file(
    path: Path, name: str, format: str | None, make_file: FileFactory, may_be_tar: bool = True
) -> Iterator[Lattice]:
    """Yield the lattices of one file. An error that stops the reader becomes an unreadable one."""
    default_key = "1" if str(path) == "-" else key_from_path(Path(name))
    try:
        with reading(path, name=name) as stream:
            if may_be_tar and tar.is_tar(stream.peek(HEAD_BYTES)):
                with tar.unpack(stream) as copies:
                    yield from _read_folder(copies, name, format, make_file)
            else:
                reader = READERS[format] if format else _detect_format(stream)
                lattices = reader.read(make_file(name, default_key, stream))
                yield from _with_gc_paused(lattices)
    except InputError as error:
        yield Lattice.unreadable(default_key, str(error))


def _with_gc_paused(lattices: Iterator[Lattice]) -> Iterator[Lattice]:
    """Yield a reader's lattices, with the garbage collector paused while each is parsed.

    A reader allocates a list for every line, and the collector would scan them all repeatedly.
    """
    while True:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            lattice = next(lattices, None)
        finally:
            if was_enabled:
                gc.enable()
        if lattice is None:
            return
        yield lattice


def _detect_format(stream: Stream) -> FormatReader:
    """Return the reader that recognises a stream's first bytes, which are not consumed."""
    stream.at_end()  # raises if the file cannot be decompressed at all
    head = stream.peek(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    for reader in READERS.values():
        if reader.recognises(head):
            return reader
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        decode_utf8(head)  # raises the error that asks for UTF-8
    raise InputError(f"is in no lattice format that fstlm knows: {', '.join(READERS)}")
