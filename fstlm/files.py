"""Reading files that may be compressed, and writing files that appear only when complete."""

import glob
import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from fstlm.errors import InputError, cause_of, error_context
from fstlm.stream import Stream

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def as_list(paths: Paths) -> list[PathLike]:
    """One path or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


@contextmanager
def reading(path: PathLike, offset: int = 0, name: str = "") -> Iterator[Stream]:
    """The decompressed bytes of a file, or of standard input for `-`. Errors get its name."""
    with error_context(name or name_of_file(path)), ExitStack() as stack:
        try:
            file = stack.enter_context(xopen(os.fspath(path), "rb", threads=0))
            if offset:
                file.seek(offset)
        except Exception as error:  # each decompressor has a class of its own
            raise InputError(f"cannot be read: {cause_of(error)}") from error
        yield Stream(file)


def name_of_file(path: PathLike) -> str:
    return "standard input" if os.fspath(path) == "-" else printable(os.fspath(path))


def printable(name: str) -> str:
    """A file's name, which need not be UTF-8, as text that can be written."""
    return os.fsencode(name).decode(errors="replace")


def decode(text: bytes) -> str:
    """UTF-8 as text with composed accents."""
    try:
        if b"\0" not in text:  # as UTF-16 has
            return unicodedata.normalize("NFC", text.decode())
    except UnicodeDecodeError:
        pass
    raise InputError("not UTF-8 text; save the file as UTF-8")


def read_lines(path: PathLike) -> Iterator[str]:
    """The lines of a text file, less blanks at either end. Only a newline ends a line."""
    with reading(path) as stream:
        yield from decode_lines(stream)


def decode_lines(stream: Stream) -> Iterator[str]:
    for number, line in enumerate(stream.lines(), 1):
        try:
            text = decode(line)
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
        yield text


def read_json(path: PathLike, version: int) -> dict[str, Any]:
    """The object in a JSON file, less its `version`, which may be at most the one given."""
    return parse_json("\n".join(read_lines(path)), path, version)


def parse_json(text: str, path: PathLike, version: int) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno}: not JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: is nested too deeply or has too long a number") from error
    if not isinstance(content, dict):
        raise InputError(f'{path}: expected a JSON object, as in {{"name": 1}}')
    found = content.pop("version", 1)
    if found not in range(1, version + 1):
        raise InputError(
            f"{path}: has format version {found!r}, and this fstlm reads up to {version}; "
            "upgrade fstlm"
        )
    return content


def json_bytes(content: Mapping[str, Any]) -> bytes:
    """An object as an indented JSON file."""
    return (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path to write, which takes the place of `path` if the block ends well."""
    final = Path(path).resolve()
    scratch = final.with_name(f".{os.getpid()}.partial.{final.name}")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(final)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {cause_of(error)}") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def remove_partial_files(final: Path) -> None:
    """Those that a killed process was writing for this file."""
    for scratch in final.parent.glob(f".*.partial.{glob.escape(final.name)}"):
        scratch.unlink()


def is_device(path: PathLike) -> bool:
    """Whether a path is a pipe, a device or an open descriptor, which no file may replace."""
    descriptor = os.fspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return descriptor or (Path(path).exists() and not Path(path).is_file())


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """A stream to a file, compressed as its name says, or to standard output for `-`."""
    if os.fspath(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_device(path):
        with Path(path).open("ab") as device:
            yield device
    else:
        with replacing(path) as scratch, xopen(scratch, "wb", threads=0) as stream:
            yield stream


def write_folder(folder: PathLike, files: Mapping[str, bytes]) -> None:
    """Write files into a folder and leave its other files alone.

    None is put in place before all are written, and the first comes last, so a folder that has
    its first file is complete.
    """
    with ExitStack() as stack:
        for name, content in files.items():
            stack.enter_context(replacing(Path(folder, name))).write_bytes(content)


@contextmanager
def silenced_stderr() -> Iterator[None]:
    """Discard what compiled libraries write to standard error."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
