"""Files with a word at the start of each line: lexicons, tables of units, and vectors."""

import re
from collections.abc import Iterator
from itertools import chain, takewhile

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike, decode_lines, reading
from fstlm.lattice.arrays import Floats
from fstlm.lattice.symbols import EPSILON, NON_WORDS
from fstlm.stream import Stream

DECIMAL = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)

Rows = dict[int, list[str]]  # by line


def read_table(path: PathLike) -> list[list[str]]:
    """Rows of a word and its units."""
    with reading(path) as stream:
        return _checked(_rows(stream), "units")


def read_pronunciations(path: PathLike) -> list[list[str]]:
    """Rows of a word and its phones, from CMUdict's layout or Kaldi's.

    Comments, the `(2)` of a variant, columns of probabilities and marks such as `#1` are dropped.
    """
    with reading(path) as stream:
        rows = {
            number: [re.sub(r"(?<=.)\(\d+\)$", "", word), *takewhile(lambda f: f[0] != "#", rest)]
            for number, (word, *rest) in _rows(stream).items()
            if word != "#" and not word.startswith(";;;")
        }
        # A whole number may be a phone, so it takes a fraction to show a column of probabilities.
        while any(map(_is_fraction, chain.from_iterable(row[1:2] for row in rows.values()))):
            for number, row in rows.items():
                if len(row) < 2 or not DECIMAL.fullmatch(row.pop(1)):
                    raise InputError(f"line {number}: lacks the probability that other lines have")
        return _checked(rows, "phones")


def read_vectors(path: PathLike) -> Iterator[tuple[str, Floats]]:
    """word2vec's text format. The line of counts may be absent, as it is in GloVe's."""
    width = 0
    with reading(path) as stream:
        for number, line in enumerate(decode_lines(stream), 1):
            fields = re.split("[ \t]+", line)
            if not line or (not width and len(fields) == 2 and all(map(str.isdigit, fields))):
                continue
            width = width or max(len(fields) - 1, 1)
            spare = "".join(fields[1:-width][-1:])
            try:
                vector = np.array(fields[1:][-width:], float)  # GloVe has words with spaces
            except ValueError as error:
                raise InputError(f"line {number}: not a word and its vector: {error}") from None
            if (
                len(vector) != width
                or DECIMAL.fullmatch(spare.lstrip("-"))
                or not np.abs(vector).max() < 1e100
            ):
                raise InputError(f"line {number}: expected a word and {width} finite numbers")
            yield " ".join(fields[:-width]), vector


def _rows(stream: Stream) -> Rows:
    rows = {}
    for number, line in enumerate(decode_lines(stream), 1):
        if "\r" in line:
            raise InputError(f"line {number}: has a carriage return; lines must end in a newline")
        if row := line.split():
            rows[number] = row
    return rows


def _is_fraction(field: str) -> bool:
    return not field.isdigit() and bool(DECIMAL.fullmatch(field))


def _checked(rows: Rows, what: str) -> list[list[str]]:
    for number, (word, *units) in rows.items():
        if not units:
            raise InputError(f"line {number}: the word {word!r} has no {what}")
        if word not in NON_WORDS and (marks := {"<s>", "</s>"}.intersection(units)):
            raise InputError(f"line {number}: {min(marks)} is fstlm's own, and cannot be a unit")
    if not rows:
        raise InputError("lists no words")
    return [[word, *(u for u in units if u != EPSILON)] for word, *units in rows.values()]
