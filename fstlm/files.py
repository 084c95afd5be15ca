"""Reading files that may be compressed, and writing files atomically."""

import glob
import gzip
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, cast

from xopen import xopen

from fstlm.errors import InputError, cause_of, error_context
from fstlm.stream import Stream

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
FileId = tuple[int, int]  # the device and inode, which all links to a file share

GZIP_MAGIC = b"\x1f\x8b"

_protected_files: ContextVar[set[FileId | None]] = ContextVar("protected_files")
_updated_files: ContextVar[set[FileId | None]] = ContextVar("updated_files")


def as_list(paths: Paths) -> list[PathLike]:
    """Return a list of paths, given either one path or several."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def file_id(file: PathLike | int) -> FileId | None:
    """Return the identity of a file, given its path or descriptor, or None if there is none."""
    try:
        status = os.stat(file)  # noqa: PTH116 - Path takes no descriptor
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def protecting_inputs(
    paths: Iterable[PathLike], updated: Iterable[PathLike] = ()
) -> Iterator[None]:
    """Refuse, during the block, to replace these files or any other that the block reads.

    Args:
        updated: files that the block may both read and replace.
    """
    token = _protected_files.set(set(map(file_id, paths)))
    updated_token = _updated_files.set(set(map(file_id, updated)))
    try:
        yield
    finally:
        _protected_files.reset(token)
        _updated_files.reset(updated_token)


def protect_input(path: PathLike) -> None:
    """Add a file to those that an enclosing `protecting_inputs` block protects."""
    identity = file_id(path)
    if identity not in _updated_files.get(()):
        _protected_files.get(set()).add(identity)


@contextmanager
def reading(path: PathLike, offset: int = 0, name: str = "") -> Iterator[Stream]:
    """Open a file as a stream of decompressed bytes.

    Any `InputError` raised in the block is prefixed with the file's name.

    Args:
        path: the file, or `-` for standard input.
        offset: the byte at which to start.
        name: what messages call the file, if not its path.
    """
    protect_input(path)
    with error_context(name or name_of_file(path)), ExitStack() as stack:
        try:
            file = _open_decompressed(os.fspath(path), stack)
            if offset:
                file.seek(offset)
        except Exception as error:  # each decompressor has its own exception class
            raise InputError(f"cannot be read: {cause_of(error)}") from error
        yield Stream(file)


def _open_decompressed(path: str, stack: ExitStack) -> BinaryIO:
    """Open a file or a pipe through the decompressor that it needs, until `stack` is closed."""
    if path != "-" and not is_device(path):
        return stack.enter_context(xopen(path, "rb", threads=0))
    source = sys.stdin.fileno() if path == "-" else path
    pipe = stack.enter_context(open(source, "rb", closefd=path != "-"))  # noqa: SIM115
    if pipe.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC):
        # xopen's faster gzip drops the block before a cut, and a pipe cannot be read again.
        return cast("BinaryIO", stack.enter_context(gzip.GzipFile(fileobj=pipe)))
    return stack.enter_context(xopen(pipe, "rb", threads=0))


def name_of_file(path: PathLike) -> str:
    """Return the name to show for a path in messages."""
    return "standard input" if os.fspath(path) == "-" else printable_name(os.fspath(path))


def printable_name(name: str) -> str:
    """Return a file name with any bytes that are not UTF-8 replaced, so that it can be printed."""
    return os.fsencode(name).decode(errors="replace")


def decode_utf8(data: bytes) -> str:
    """Decode UTF-8. Raise InputError for any other encoding."""
    try:
        if b"\0" not in data:  # UTF-16 can pass for UTF-8, but has zero bytes
            return data.decode()
    except UnicodeDecodeError:
        pass
    raise InputError("not UTF-8 text; save the file as UTF-8")


def read_lines(path: PathLike) -> Iterator[str]:
    """Yield a text file's lines, stripped of surrounding white space, as `Stream.lines` does."""
    with reading(path) as stream:
        yield from decode_lines(stream)


def decode_lines(stream: Stream) -> Iterator[str]:
    """Yield a stream's lines as text. Raise InputError, with the line number, if not UTF-8."""
    for line_number, line in enumerate(stream.lines(), 1):
        try:
            text = decode_utf8(line)
        except InputError as error:
            raise InputError(f"line {line_number}: {error}") from None
        yield text


def unstripped_lines(text: str) -> list[str]:
    """Split text at line ends of any system, for a file in which a space or a tab has meaning."""
    return [line.removeprefix("\ufeff") for line in re.split("\r\n?|\n", text)]


def read_json(path: PathLike, max_version: int) -> dict[str, Any]:
    """Read a file that holds a versioned JSON object, and check it as `parse_json` does."""
    return parse_json("\n".join(read_lines(path)), path, max_version)


def parse_json(text: str, path: PathLike, max_version: int) -> dict[str, Any]:
    """Parse a JSON object, and return it without its `version` key, which defaults to 1.

    Args:
        text: the JSON.
        path: the file that it came from, for messages.
        max_version: the latest format version that the caller can read.

    Raises:
        InputError: if the text is not a JSON object, or has a version that cannot be read.
    """
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno}: not JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: is nested too deeply or has too long a number") from error
    if not isinstance(content, dict):
        raise InputError(f'{path}: expected a JSON object, as in {{"name": 1}}')
    version = content.pop("version", 1)
    if version not in range(1, max_version + 1):
        raise InputError(
            f"{path}: has format version {version!r}, and this fstlm reads up to {max_version}; "
            "upgrade fstlm"
        )
    return content


def json_bytes(content: Mapping[str, Any]) -> bytes:
    """Serialise a mapping as indented JSON in UTF-8, with a final newline."""
    return (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode()


@contextmanager
def atomic_write_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the block succeeds."""
    destination = Path(path).resolve()
    temporary = destination.with_name(f".{os.getpid()}.partial.{destination.name}")
    _check_unprotected(path)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        _check_unprotected(path)  # the block may have read it
        temporary.replace(destination)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {cause_of(error)}") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def _check_unprotected(path: PathLike) -> None:
    """Raise InputError if `protecting_inputs` forbids replacing a file."""
    existing = file_id(path)
    if existing and existing in _protected_files.get(()):
        raise InputError(f"{path}: would overwrite an input; write to another file")


def remove_partial_files(destination: Path) -> None:
    """Delete the temporary files that killed processes left while writing `destination`."""
    for temporary in destination.parent.glob(f".*.partial.{glob.escape(destination.name)}"):
        temporary.unlink()


def is_device(path: PathLike) -> bool:
    """Return whether a path is a pipe, a device or a file descriptor, which cannot be replaced.

    Anything else that exists and is not a regular file, such as a folder, counts too.
    """
    is_descriptor = os.fspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or (Path(path).exists() and not Path(path).is_file())


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file, or standard output for `-`, for writing bytes.

    A regular file is compressed if its extension says so, and appears only once it is complete.
    """
    if os.fspath(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_device(path):
        with Path(path).open("ab") as device:
            yield device
    else:
        with atomic_write_path(path) as temporary, xopen(temporary, "wb", threads=0) as file:
            yield file


def write_folder(folder: PathLike, files: Mapping[str, bytes]) -> None:
    """Write files, given as contents by name, into a folder, and leave its other files alone.

    All are written before any is renamed into place, and the first is renamed last. So a folder
    that has the first file is complete.
    """
    with ExitStack() as stack:
        for name, content in files.items():
            temporary = stack.enter_context(atomic_write_path(Path(folder, name)))
            temporary.write_bytes(content)


@contextmanager
def silenced_stderr() -> Iterator[None]:
    """Discard what compiled libraries write to standard error during the block."""
    sys.stderr.flush()
    original_stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as devnull:
            os.dup2(devnull.fileno(), 2)
        yield
    finally:
        os.dup2(original_stderr, 2)
        os.close(original_stderr)
