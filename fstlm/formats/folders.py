"""Folders with one lattice a file."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fstlm.errors import InputError, cause_of
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)

COMPRESSED = {".gz", ".xz", ".bz2", ".zst"}
LATTICE_SUFFIXES = {".fst", ".far", ".lat", ".att", ".slf", ".htk", ".plf", ".ark", ".nbest"}
EXTENSIONS = COMPRESSED | LATTICE_SUFFIXES | {".txt", ".text", ".bin", ".scp"}
NOT_LATTICES = {".syms", ".sym", ".isyms", ".osyms", ".wmap", ".log"}
KALDI_JOB = re.compile(r"lat\.([0-9]{1,9})")


def key_of(path: Path) -> str:
    """A file's name without its extensions. Other dots stay, as in `talk.3.fst.gz`."""
    key = Path(path.name)
    if key.suffix not in EXTENSIONS and re.fullmatch(r"\.[a-z]{2,}", key.suffix):
        return key.stem
    while key.suffix in EXTENSIONS:
        key = Path(key.stem)
    return key.name


def files_in(folder: Path) -> list[Path]:
    try:
        paths = list(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {cause_of(error)}") from error
    if inner := sorted(p.name for p in paths if p.is_dir() and not p.name.startswith(".")):
        log.info("%s: its folders are passed over: %s", folder, _some(inner))
    return [path for path in paths if not path.is_dir()]


def lattice_files(paths: Iterable[Path]) -> list[Path]:
    """Where some are numbered or named as lattices are, the others are logs and the like."""
    files = [path for path in paths if not path.name.startswith(".")]
    return sorted(list(filter(_is_named_as_lattices, files)) or files, key=_natural_order)


def in_order(paths: Iterable[Path], folder: object) -> Iterator[Path | Lattice]:
    """The lattices' files in numeric order, with an unreadable lattice for each missing number."""
    visible = [path for path in paths if not path.name.startswith(".")]
    if not (files := lattice_files(visible)):
        raise InputError(f"{folder}: holds no files")
    if others := sorted(path.name for path in set(visible) - set(files)):
        log.info("%s: passed over as not lattices: %s", folder, _some(others))
    keys = [key_of(path) for path in files]
    if not all(map(_is_number, keys)):
        jobs = [int(job[1]) for job in map(KALDI_JOB.fullmatch, keys) if job]
        if gap := next((n for n, job in enumerate(jobs, 1) if job != n), None):
            log.warning("%s: there is a gap: lat.%d is missing", folder, gap)
        yield from files
        return

    numbers = [int(key) for key in keys]
    missing = numbers[-1] - numbers[0] + 1 - len(set(numbers))
    if missing > len(files):  # these are names, not line numbers
        log.warning(
            "%s: %d numbers are missing between its files; none gets a line", folder, missing
        )
        yield from files
        return
    if numbers[0] > 1:
        log.warning("%s: the first file is number %d", folder, numbers[0])
    for path, before, number in zip(files, [numbers[0] - 1, *numbers], numbers, strict=False):
        if number == before:
            log.warning("%s: more than one file has the number %d", folder, number)
        for gap in range(before + 1, number):
            key = str(gap).zfill(min(map(len, keys)))
            yield Lattice.unreadable(key, f"{folder}: there is a gap: file {key} is missing")
        yield path


def _is_named_as_lattices(path: Path) -> bool:
    key = key_of(path)
    if NOT_LATTICES & set(path.suffixes):
        return False
    return _is_number(key) or bool(
        KALDI_JOB.fullmatch(key) or LATTICE_SUFFIXES & set(path.suffixes)
    )


def _is_number(key: str) -> bool:
    return key.isascii() and key.isdigit() and len(key) < 100


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]{1,100})", key_of(path))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], path.name


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
