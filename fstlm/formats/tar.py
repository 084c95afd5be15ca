"""Tar archives, which are read as folders are."""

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
    return head[257:262] == b"ustar" and b"\0" in head[:257]


class _File(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        return self._stream.take(len(self._stream.peek(size)))


@contextmanager
def unpacked(stream: Stream) -> Iterator[dict[Path, Path]]:
    """A temporary copy of each plain file, by its name in the archive.

    An archive's order is seldom the numeric one, and a stream cannot be read in any other.
    """
    with TemporaryDirectory() as folder:
        copies, links = dict[Path, Path](), dict[Path, Path]()
        try:
            with tarfile.open(fileobj=_File(stream), mode="r|") as archive:
                for number, member in enumerate(archive):
                    content = archive.extractfile(member) if member.isfile() else None
                    if member.islnk() or member.issym():
                        base = "" if member.islnk() else posixpath.dirname(member.name)
                        links[Path(member.name)] = Path(
                            posixpath.normpath(posixpath.join(base, member.linkname))
                        )
                    elif content and not member.issparse():
                        copies[Path(member.name)] = copy = Path(folder, str(number))
                        with copy.open("wb") as file:
                            shutil.copyfileobj(content, file)
            while not stream.at_end():  # only there does a decompressor find damage
                stream.skip(len(stream.peek(2**16)))
        except (tarfile.TarError, OSError, ValueError) as error:
            raise InputError(f"cannot be unpacked: {cause_of(error)}") from error
        # A link to nothing in the archive is a file that is missing.
        yield copies | {name: copies.get(to, Path(folder, "absent")) for name, to in links.items()}
