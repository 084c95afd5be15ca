"""The journal behind `--resume`: a file beside the output that holds each finished result.

The file is a stream of MessagePack records, each a CRC-32 and a packed entry. The first entry is
the run's settings. Each later one is a lattice's checksum and its result.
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

Output = TypeVar("Output")

VERSION = 1
# MessagePack extension codes: 0 for a NumPy array, and 1 upwards for these dataclasses, whose
# fields are stored in order and without names.
ARRAY_CODE = 0
STORED_CLASSES = Outcome, Result, Hypothesis, EncodingStats, Lattice, Tape, Alignment
RESTART_HINT = "leave out --resume to start again"


class Journal:
    """An open journal, which replays the results that it holds and records new ones.

    Several searches may share one journal, as the rounds of tuning do, provided that they come in
    the same order when the run is resumed.

    Attributes:
        finished: How many results have been replayed or recorded so far.
    """

    def __init__(self, path: Path, file: BinaryIO, settings: Mapping[str, Any]) -> None:
        """Write the settings to an empty journal, or check them against the stored ones."""
        self._path = path
        self._file = file
        self.finished = 0
        self._stored_entries = self._read_entries()

        # The round trip gives the settings the same types as stored ones, such as tuples for lists.
        current = _unpack(_pack({"the journal's version": VERSION, **settings}))
        stored = next(self._stored_entries, None)
        if stored is None:
            self._append(current)
            return
        if not isinstance(stored, dict):
            raise InputError(f"{path}: is not a journal; {RESTART_HINT}")
        for name in current | stored:
            if current.get(name) != stored.get(name):
                raise self._cannot_resume(name)

    def replay_or_process(
        self,
        lattices: Iterable[Lattice],
        process: Callable[[Iterable[Lattice]], Iterable[Output]],
    ) -> Iterator[Output]:
        """Yield a result for each lattice: first the stored ones, and then new ones.

        Args:
            lattices: All the lattices of the run, finished or not.
            process: Gets the lattices that are not finished, and yields a result for each.

        Raises:
            InputError: A lattice differs from the one that a stored result was computed from.
        """
        remaining = iter(lattices)
        finished_before = self.finished
        for lattice in remaining:
            match next(self._stored_entries, None):
                case checksum, result if checksum == _checksum(lattice):
                    self.finished += 1
                    yield result
                case None:
                    remaining = chain([lattice], remaining)
                    break
                case _:
                    raise self._cannot_resume(f"lattice {lattice.key}")
        if self.finished > finished_before:
            log.info("resuming after %d finished lattices", self.finished - finished_before)

        pending_checksums: deque[int] = deque()  # `process` may read ahead of its results

        def remember_checksum(lattice: Lattice) -> Lattice:
            pending_checksums.append(_checksum(lattice))
            return lattice

        for result in process(map(remember_checksum, remaining)):
            self._append((pending_checksums.popleft(), result))
            self.finished += 1
            yield result

    def _cannot_resume(self, changed: str) -> InputError:
        return InputError(
            f"{self._path}: cannot resume, since {changed} has changed; {RESTART_HINT}"
        )

    def _read_entries(self) -> Iterator[Any]:
        """Yield each intact entry, and then truncate whatever a kill left half written."""
        records = msgpack.Unpacker(self._file, max_buffer_size=0)
        intact_bytes = 0
        with suppress(ValueError, TypeError, IndexError, msgpack.UnpackException):
            for crc, packed in records:
                if crc != zlib.crc32(packed):
                    break
                yield _unpack(packed)
                intact_bytes = records.tell()
        self._file.seek(intact_bytes)
        self._file.truncate(intact_bytes)

    def _append(self, entry: object) -> None:
        packed = _pack(entry)
        self._file.write(msgpack.packb((zlib.crc32(packed), packed)))
        self._file.flush()


@contextmanager
def open_journal(
    output: PathLike, get_settings: Callable[[], Mapping[str, Any]], resume: bool
) -> Iterator[Journal | None]:
    """Open the journal for a block that writes `output`, or give None if that is a stream.

    The journal is deleted when the block succeeds. If the block fails it is kept, unless it is new
    and has no result in it.

    Args:
        output: The path of the run's output.
        get_settings: Returns all that the output depends on, by the names that the user knows.
        resume: Whether to continue an existing journal instead of overwriting it.
    """
    is_stream = str(output) == "-" or (is_device(output) and not Path(output).is_dir())
    if is_stream:
        if resume:
            raise InputError("--resume needs a file to write; name one with -o")
        yield None
        return
    output_path = Path(output).resolve()
    path = output_path.with_name(f".{output_path.name}.journal")
    is_resuming = resume and path.exists()
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("r+b" if is_resuming else "w+b")
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {cause_of(error)}") from error
    with file:
        journal = None
        try:
            journal = Journal(path, file, get_settings())
            if is_resuming:
                remove_partial_files(output_path)
            yield journal
        except BaseException:
            if journal and journal.finished:
                log.info("the finished results are kept in %s; --resume goes on from there", path)
            elif not is_resuming:
                path.unlink(missing_ok=True)
            raise
    path.unlink(missing_ok=True)


def _checksum(lattice: Lattice) -> int:
    """Return a CRC-32 of a lattice's key, inputs, arcs and costs.

    The settings alone cannot show that a pipe or a script file gives the same lattices as before.
    """
    sources = [value for name, value in lattice.inputs.items() if name != CONTEXT]
    header = (lattice.key, lattice.context, *(sources or [None]))
    checksum = zlib.crc32(ascii(header).encode())
    for array in (lattice.source, lattice.target, lattice.labels, *lattice.costs.values()):
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def _pack(value: object) -> bytes:
    return msgpack.packb(value, default=_to_extension, unicode_errors="surrogateescape")


def _unpack(packed: bytes) -> Any:
    return msgpack.unpackb(
        packed,
        ext_hook=_from_extension,
        use_list=False,
        strict_map_key=False,
        unicode_errors="surrogateescape",
    )


def _to_extension(value: Any) -> Any:
    """Convert a NumPy value or one of `STORED_CLASSES` to something that MessagePack can write."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return msgpack.ExtType(ARRAY_CODE, _pack((value.dtype.str, value.shape, value.tobytes())))
    # A lattice's inputs are not part of any output.
    names = [field.name for field in fields(value) if field.name not in ("inputs", "_trusted")]
    field_values = [getattr(value, name) for name in names]
    code = 1 + STORED_CLASSES.index(type(value))
    return msgpack.ExtType(code, _pack(field_values))


def _from_extension(code: int, packed: bytes) -> Any:
    """Rebuild the array or dataclass that `_to_extension` converted."""
    if code == ARRAY_CODE:
        dtype, shape, data = _unpack(packed)
        return np.frombuffer(data, dtype).reshape(shape).copy()
    stored_class = STORED_CLASSES[code - 1]
    if stored_class is Lattice:
        return Lattice(*_unpack(packed), _trusted=True)
    return stored_class(*_unpack(packed))
