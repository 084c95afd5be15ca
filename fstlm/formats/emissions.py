"""CTC emissions in NumPy's `.npy` and `.npz` files. Nothing in them is ever unpickled."""

import json
import logging
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import MAGIC_PREFIX, read_array, write_array
from numpy.typing import NDArray

from fstlm.errors import InputError, cause_of, error_context
from fstlm.files import PathLike, atomic_write_path, name_of_file, parse_json, protect_input
from fstlm.formats.folders import files_with_suffix

log = logging.getLogger(__name__)

SUFFIXES = ".npy", ".npz"
ZIP_MAGIC = b"PK\3\4", b"PK\5\6"  # the second starts an empty archive
HEADER_VERSION = 1
HEADER_MARK = b"fstlm emissions "
MAX_HEADER_BYTES = 2**16 - 1  # a zip file's comment holds no more


@dataclass(frozen=True)
class EmissionsHeader:
    """What is needed to decode saved emissions. It is kept in the zip comment of an `.npz`.

    Attributes:
        labels: the label of each column.
        blank: the blank's column.
        separator: the label between words, or None if it is a usual one.
        frame_shift: the time from one frame to the next, in seconds.
    """

    labels: Sequence[str]
    blank: int
    separator: str | None
    frame_shift: float


@dataclass(frozen=True)
class StoredArray:
    """An array that stays on disk until it is needed: an `.npy` file, or a member of an `.npz`."""

    path: Path
    member: str | None = None

    def load(self) -> NDArray[Any]:
        """Read the array. Raise InputError if it is damaged, or stands for a failed recording."""
        try:
            is_member = self.member is not None
            file = (
                _archive(self.path).open(self.member or "") if is_member else self.path.open("rb")
            )
            with file:
                array = read_array(file, allow_pickle=False)
        except Exception as error:  # NumPy, zipfile and each decompressor have their own classes
            cause = "it holds pickled objects" if "allow_pickle" in str(error) else cause_of(error)
            raise InputError(f"{name_of_file(self.path)}: cannot be read: {cause}") from error
        if array.dtype.kind == "U" and array.ndim == 0:
            raise InputError(f"failed when its emissions were saved: {array}")
        return array


def is_emissions(path: PathLike) -> bool:
    """Return whether a path is a NumPy file, or a folder that has some."""
    if os.path.isdir(path):  # noqa: PTH112 - Path raises for a long name
        return bool(files_with_suffix(Path(path), SUFFIXES))
    if Path(path).suffix.lower() in SUFFIXES:
        return True
    is_file = os.path.isfile(path)  # noqa: PTH113 - as above
    with suppress(InputError):
        return is_file and _first_bytes(Path(path)).startswith((MAGIC_PREFIX, *ZIP_MAGIC))
    return False


def list_emissions(path: PathLike) -> dict[str, StoredArray]:
    """List the arrays of an `.npz`, an `.npy` or a folder of them, by key and without reading them.

    An `.npy` file's key is its name without the extension.

    Raises:
        InputError: if a file cannot be opened, or two arrays have the same key.
    """
    is_folder = Path(path).is_dir()
    arrays: dict[str, StoredArray] = {}
    for file in files_with_suffix(Path(path), SUFFIXES) if is_folder else [Path(path)]:
        protect_input(file)
        with error_context(name_of_file(file)):
            for key, array in _arrays_in(file, is_folder):
                if key in arrays:
                    raise InputError(f"the key {key!r} is also in {name_of_file(arrays[key].path)}")
                arrays[key] = array
    return arrays


def _arrays_in(file: Path, is_in_folder: bool) -> list[tuple[str, StoredArray]]:
    """List one file's arrays. A damaged `.npy` in a folder is listed, and fails when it is read."""
    if is_in_folder and file.suffix.lower() == ".npy":
        return [(name_of_file(file.stem), StoredArray(file))]
    if _first_bytes(file).startswith(MAGIC_PREFIX):
        return [(name_of_file(file.stem), StoredArray(file))]
    try:
        members = _archive(file).namelist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise InputError("is not a NumPy .npy or .npz file, or is cut short") from error
    names = [name for name in members if name.endswith(".npy")]
    if members and not names:
        raise InputError("holds no NumPy arrays; save the emissions with numpy.savez")
    return [(name.removesuffix(".npy"), StoredArray(file, name)) for name in names]


def read_header(path: PathLike) -> EmissionsHeader | None:
    """Return the header of an `.npz` that `writing_emissions` wrote, or None for any other path."""
    try:
        comment = _archive(Path(path)).comment
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None
    if not comment.startswith(HEADER_MARK):
        return None
    text = comment.removeprefix(HEADER_MARK).decode(errors="replace")
    match parse_json(text, name_of_file(path), HEADER_VERSION):
        case {
            "labels": list(labels),
            "blank": int(blank),
            "separator": str() | None as separator,
            "frame_shift": float(frame_shift),
        }:
            return EmissionsHeader(labels, blank, separator, frame_shift)
    raise InputError(f"{name_of_file(path)}: its list of labels is damaged; give --symbols")


@contextmanager
def writing_emissions(
    path: PathLike, header: EmissionsHeader
) -> Iterator[Callable[[str, Any], None]]:
    """Open an `.npz` file to write, which appears only once it is complete.

    Yields:
        A function that adds a key's array. A recording that failed keeps its place: give its error
        message for the array.
    """
    fields = {"version": HEADER_VERSION, **asdict(header)}
    comment = HEADER_MARK + json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    if len(comment) > MAX_HEADER_BYTES:
        log.warning("%s: has no room for so many labels; read it with the same --model", path)
        comment = b""

    with atomic_write_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.comment = comment

        def add(key: str, array: Any) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_array(member, np.asarray(array), allow_pickle=False)

        yield add


def _first_bytes(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(len(MAGIC_PREFIX))
    except OSError as error:
        raise InputError(f"cannot be read: {cause_of(error)}") from error


def _archive(path: Path) -> zipfile.ZipFile:
    """Open an `.npz`. The last few stay open while unchanged, since listing the members is slow."""
    status = path.stat()
    return _open_archive(path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _open_archive(path: Path, *_stamp: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)
