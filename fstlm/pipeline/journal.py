"""What a run has finished so far, kept beside its output so that it can go on after a kill.

The file is a stream of MessagePack: the run's settings, then each lattice's mark and outcome.
"""

import logging
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgpack
import numpy as np

from fstlm.encoding.encoding import EncodingStats
from fstlm.errors import InputError, cause_of
from fstlm.files import PathLike, is_device, remove_partial_files
from fstlm.lattice.graph import Alignment, Tape
from fstlm.lattice.hypothesis import Hypothesis, Result
from fstlm.lattice.lattice import CONTEXT, Lattice
from fstlm.pipeline.request import Outcome

log = logging.getLogger(__name__)

Done = TypeVar("Done")

VERSION = 1
ARRAY = 0  # the code of an extension; the kinds have the next ones
KINDS = Outcome, Result, Hypothesis, EncodingStats, Lattice, Tape, Alignment
ANEW = "leave out --resume to start again"


class Journal:
    """Several searches may go through one, if they come in the same order after a kill.

    Attributes:
        finished: how many outcomes it has given or taken.
    """

    def __init__(self, path: Path, file: BinaryIO, settings: Mapping[str, Any]) -> None:
        self._path, self._file, self.finished = path, file, 0
        self._entries = self._read()
        settings = _unpack(_pack({"the journal's version": VERSION, **settings}))
        before = next(self._entries, None)
        if before is None:
            self._append(settings)
        elif not isinstance(before, dict):
            raise InputError(f"{path}: is not a journal; {ANEW}")
        elif changed := [n for n in settings | before if settings.get(n) != before.get(n)]:
            raise self._refusal(changed[0])

    def through(
        self, lattices: Iterable[Lattice], work: Callable[[Iterable[Lattice]], Iterable[Done]]
    ) -> Iterator[Done]:
        """What `work` makes of each lattice. It gets only those that are not finished."""
        remaining, marks, known = iter(lattices), deque[int](), self.finished
        for lattice in remaining:
            match next(self._entries, None):
                case mark, done if mark == _mark(lattice):
                    self.finished += 1
                    yield done
                case None:
                    remaining = chain([lattice], remaining)
                    break
                case _:
                    raise self._refusal(f"lattice {lattice.key}")
        if self.finished > known:
            log.info("resuming after %d finished lattices", self.finished - known)

        def marked(lattice: Lattice) -> Lattice:
            marks.append(_mark(lattice))
            return lattice

        for done in work(map(marked, remaining)):
            self._append((marks.popleft(), done))
            self.finished += 1
            yield done

    def _refusal(self, changed: str) -> InputError:
        return InputError(f"{self._path}: cannot resume, since {changed} has changed; {ANEW}")

    def _read(self) -> Iterator[Any]:
        """Every whole entry. What follows them, which a kill has cut short, is then dropped."""
        entries, end = msgpack.Unpacker(self._file, max_buffer_size=0), 0
        with suppress(ValueError, TypeError, IndexError, msgpack.UnpackException):
            for check, entry in entries:
                if check != zlib.crc32(entry):
                    break
                yield _unpack(entry)
                end = entries.tell()
        self._file.truncate(self._file.seek(end))

    def _append(self, content: object) -> None:
        entry = _pack(content)
        self._file.write(msgpack.packb((zlib.crc32(entry), entry)))
        self._file.flush()


@contextmanager
def open_journal(
    output: PathLike, settings: Callable[[], Mapping[str, Any]], resume: bool
) -> Iterator[Journal | None]:
    """The journal of a block that writes `output`. A stream has none.

    It is removed if the block ends well, or has finished nothing.
    """
    if str(output) == "-" or (is_device(output) and not Path(output).is_dir()):
        if resume:
            raise InputError("--resume needs a file to write; name one with -o")
        yield None
        return
    final = Path(output).resolve()
    path = final.with_name(f".{final.name}.journal")
    resumed = resume and path.exists()
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("r+b" if resumed else "w+b")
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {cause_of(error)}") from error
    with file:
        journal = None
        try:
            journal = Journal(path, file, settings())
            if resumed:
                remove_partial_files(final)
            yield journal
        except BaseException:
            if journal and journal.finished:
                log.info("what is finished is kept in %s; --resume goes on from there", path)
            elif not resumed:
                path.unlink(missing_ok=True)
            raise
    path.unlink(missing_ok=True)


def _mark(lattice: Lattice) -> int:
    """A checksum, since the settings cannot tell what a pipe or a script file will bring."""
    arrays = lattice.source, lattice.target, lattice.labels, *lattice.costs.values()
    sources = [value for name, value in lattice.inputs.items() if name != CONTEXT]
    mark = zlib.crc32(ascii((lattice.key, lattice.context, *(sources or [None]))).encode())
    for array in arrays:
        mark = zlib.crc32(np.ascontiguousarray(array).data, mark)
    return mark


def _pack(content: object) -> bytes:
    def extension(thing: Any) -> Any:
        if isinstance(thing, np.generic):
            return thing.item()
        if isinstance(thing, np.ndarray):
            return msgpack.ExtType(ARRAY, _pack((thing.dtype.str, thing.shape, thing.tobytes())))
        # A lattice's inputs are not part of any output.
        values = [getattr(thing, each.name) for each in fields(thing) if each.name != "inputs"]
        return msgpack.ExtType(1 + KINDS.index(type(thing)), _pack(values))

    return msgpack.packb(content, default=extension, unicode_errors="surrogateescape")


def _unpack(packed: bytes) -> Any:
    def extension(code: int, content: bytes) -> Any:
        if code != ARRAY:
            return KINDS[code - 1](*_unpack(content))
        dtype, shape, raw = _unpack(content)
        return np.frombuffer(raw, dtype).reshape(shape).copy()

    options = {"use_list": False, "strict_map_key": False, "unicode_errors": "surrogateescape"}
    return msgpack.unpackb(packed, ext_hook=extension, **options)
