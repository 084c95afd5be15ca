"""Files with a word at the start of each line: lexicons, tables of units, and vectors."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike, decode_lines, reading
from fstlm.lattice.arrays import Floats

NUMBER = re.compile(r"\d+(\.\d*)?(e[-+]?\d+)?")


def read_table(path: PathLike) -> list[list[str]]:
    """Rows of a word and its units."""
    with reading(path) as stream:
        return _checked(enumerate(map(str.split, decode_lines(stream)), 1), "units")


def read_pronunciations(path: PathLike) -> list[list[str]]:
    """Rows of a word and its phones, from CMUdict's layout or Kaldi's.

    Comments, the `(2)` of a variant, columns of probabilities and marks such as `#1` are dropped.
    """

    def row(line: str) -> list[str]:
        if not line or line.startswith(";;;"):
            return []
        word, *rest = line.split()
        return [re.sub(r"(?<=.)\(\d+\)$", "", word), *takewhile(lambda f: f[0] != "#", rest)]

    with reading(path) as stream:
        rows = _checked(enumerate(map(row, decode_lines(stream)), 1), "phones")
    while all(len(row) > 2 and NUMBER.fullmatch(row[1]) for row in rows):
        rows = [[word, *phones] for word, _, *phones in rows]
    return rows


def read_vectors(path: PathLike) -> Iterator[tuple[str, Floats]]:
    """word2vec's text format. The line of counts may be absent, as it is in GloVe's."""
    width = 0
    with reading(path) as stream:
        for number, line in enumerate(decode_lines(stream), 1):
            fields = re.split("[ \t]+", line)
            if not line or (not width and len(fields) == 2 and all(map(str.isdigit, fields))):
                continue
            width = width or max(len(fields) - 1, 1)
            try:
                vector = np.array(fields[1:], float)
            except ValueError as error:
                raise InputError(f"line {number}: not a word and its vector: {error}") from None
            if len(vector) != width or not np.isfinite(vector).all():
                raise InputError(f"line {number}: expected a word and {width} finite numbers")
            yield fields[0], vector


def _checked(lines: Iterator[tuple[int, list[str]]], what: str) -> list[list[str]]:
    rows = {number: row for number, row in lines if row}
    for number, row in rows.items():
        if len(row) < 2:
            raise InputError(f"line {number}: the word {row[0]!r} has no {what}")
    if not rows:
        raise InputError("lists no words")
    return list(rows.values())
