"""Unpacking tar archives, so that they can be read like folders."""

import io
import posixpath
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fstlm.errors import InputError, cause_of
from fstlm.stream import Stream


def is_tar(head: bytes) -> bool:
    """Return whether a file's first bytes are a tar header."""
    return head[257:262] == b"ustar" and b"\0" in head[:257]


class _StreamAsFile(io.RawIOBase):
    """A Stream with the file interface that `tarfile` expects."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        return self._stream.take_up_to(size)


@contextmanager
def unpack(stream: Stream) -> Iterator[dict[Path, Path]]:
    """Copy a tar's regular files to a temporary folder. Yield each copy's path, by member name.

    Copies are needed because members are seldom stored in numeric order, and a stream can be read
    in no other. A link maps to the copy of its target.
    """
    with TemporaryDirectory() as folder:
        copies: dict[Path, Path] = {}
        link_targets: dict[Path, Path] = {}
        try:
            with tarfile.open(fileobj=_StreamAsFile(stream), mode="r|") as archive:
                for number, member in enumerate(archive):
                    content = archive.extractfile(member) if member.isfile() else None
                    if member.islnk() or member.issym():
                        link_targets[Path(member.name)] = _link_target(member)
                    elif content and not member.issparse():
                        copy = Path(folder, str(number))
                        with copy.open("wb") as file:
                            shutil.copyfileobj(content, file)
                        copies[Path(member.name)] = copy
            while not stream.at_end():  # a decompressor verifies its checksum only at the end
                stream.take_up_to(2**16)
        except (tarfile.TarError, OSError, ValueError) as error:
            raise InputError(f"cannot be unpacked: {cause_of(error)}") from error
        # A link whose target is not in the archive is reported later, as a missing file.
        missing_file = Path(folder, "absent")
        links = {name: copies.get(target, missing_file) for name, target in link_targets.items()}
        yield copies | links


def _link_target(link: tarfile.TarInfo) -> Path:
    """Return the name of the member that a hard or symbolic link points to."""
    base = posixpath.dirname(link.name) if link.issym() else ""
    return Path(posixpath.normpath(posixpath.join(base, link.linkname)))
