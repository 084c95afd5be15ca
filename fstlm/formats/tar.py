"""Unpacking tar archives, so that they can be read like folders."""

import io
import posixpath
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from fstlm.errors import InputError, cause_of
from fstlm.stream import Stream

MAX_HEADER_BYTES = 2**20  # of one member, with its long name and other extensions


def is_tar(head: bytes) -> bool:
    """Return whether a file's first bytes are a tar header."""
    return head[257:262] == b"ustar" and b"\0" in head[:257]


class _StreamAsFile(io.RawIOBase):
    """A Stream with the file interface that `tarfile` expects.

    Attributes:
        limit: the position at which reading fails. `tarfile` takes in a header of any stated size.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.limit = MAX_HEADER_BYTES

    def read(self, size: int = -1) -> bytes:
        if self._stream.position > self.limit:
            raise tarfile.ReadError(f"a header is beyond the limit of {MAX_HEADER_BYTES >> 20} MB")
        return self._stream.take_up_to(size)


class _StrictHeader(tarfile.TarInfo):
    """A header that is an error if cut short or damaged, where `tarfile` would stop silently."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError("it is cut short or damaged") from error


@contextmanager
def unpack(stream: Stream) -> Iterator[dict[Path, Path]]:
    """Copy a tar's regular files to a temporary folder. Yield each copy's path, by member name.

    Copies are needed because members are seldom stored in numeric order, and a stream can be read
    in no other. A link maps to the copy of its target.

    Raises:
        InputError: if the tar is cut short or damaged. If any files before the damage are whole,
            they are yielded first, and the error comes when the block ends.
    """
    with TemporaryDirectory() as folder:
        copies: dict[Path, Path] = {}
        link_targets: dict[Path, Path] = {}
        damage = None
        try:
            _copy_members(stream, Path(folder), copies, link_targets)
        except (tarfile.TarError, OSError, ValueError, InputError) as error:
            place = f" after {list(copies)[-1]}" if copies else ""
            damage = InputError(f"cannot be unpacked{place}: {cause_of(error)}")
        if copies or not damage:
            # A link whose target is not in the archive is reported later, as a missing file.
            missing = Path(folder, "absent")
            links = {name: copies.get(target, missing) for name, target in link_targets.items()}
            yield copies | links
        if damage:
            raise damage


def _copy_members(
    stream: Stream, folder: Path, copies: dict[Path, Path], link_targets: dict[Path, Path]
) -> None:
    """Copy a tar's files into `folder`, and add each whole file or link to its dictionary."""
    source = _StreamAsFile(stream)
    with tarfile.open(fileobj=source, mode="r|", tarinfo=_StrictHeader) as archive:
        for number, member in enumerate(archive):
            source.limit = archive.offset + MAX_HEADER_BYTES  # the offset of the next header
            content = archive.extractfile(member) if member.isfile() else None
            if member.islnk() or member.issym():
                link_targets[Path(member.name)] = _link_target(member)
            elif content and not member.issparse():
                copy = folder / str(number)
                with copy.open("wb") as file:
                    shutil.copyfileobj(content, file)
                copies[Path(member.name)] = copy
    while not stream.at_end():  # a decompressor verifies its checksum only at the end
        stream.take_up_to(2**16)


def _link_target(link: tarfile.TarInfo) -> Path:
    """Return the name of the member that a hard or symbolic link points to."""
    base = posixpath.dirname(link.name) if link.issym() else ""
    return Path(posixpath.normpath(posixpath.join(base, link.linkname)))
