"""SHA-256 digests of files. A large file's digest is cached on disk, so it is hashed only once."""

import hashlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from fstlm.errors import InputError
from fstlm.files import atomic_write_path

MIN_CACHED_BYTES = 2**24


def file_digest(path: Path) -> str:
    """Return a file's SHA-256 digest in hexadecimal. Raise OSError if it cannot be read."""
    status = path.stat()
    if status.st_size < MIN_CACHED_BYTES:
        return _compute(path)
    # Any write updates a file's status-change time (ctime), which cannot be set back.
    identity = (path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    cache_key = hashlib.sha256(ascii(identity).encode()).hexdigest()
    cache_file = user_cache_path("fstlm") / "digests" / cache_key
    with suppress(OSError):
        return cache_file.read_text()
    digest = _compute(path)
    # The cache is optional: the user may have no writable home folder.
    with suppress(InputError, OSError), atomic_write_path(cache_file) as temporary:
        temporary.write_text(digest)
    return digest


def _compute(path: Path) -> str:
    """Hash a whole file, without using the cache."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
