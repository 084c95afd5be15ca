"""The SHA-256 digest of a file. A large file's is remembered, so that it is read only once."""

import hashlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from fstlm.errors import InputError
from fstlm.files import replacing

MIN_REMEMBERED_BYTES = 2**24


def file_digest(path: Path) -> str:
    """Return the digest in hexadecimal. Raise OSError if the file cannot be read."""
    status = path.stat()
    if status.st_size < MIN_REMEMBERED_BYTES:
        return _compute(path)
    # Any write moves a file's status-change time, which cannot be set back.
    identity = path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    name = hashlib.sha256(ascii(identity).encode()).hexdigest()
    entry = user_cache_path("fstlm") / "digests" / name
    with suppress(OSError):
        return entry.read_text()
    digest = _compute(path)
    with suppress(InputError, OSError), replacing(entry) as partial:  # there may be no home
        partial.write_text(digest)
    return digest


def _compute(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
