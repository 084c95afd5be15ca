"""ARPA files, which list a back-off model's n-grams with their probabilities in base 10."""

import math
import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fstlm.errors import InputError
from fstlm.files import decode
from fstlm.formats.columns import shown
from fstlm.lattice.arrays import Floats, Ints
from fstlm.stream import Stream

IMPOSSIBLE = -99.0  # what most tools write for the logarithm of 0

Lines = Iterator[tuple[int, bytes]]


class Section(NamedTuple):
    """The n-grams of one order."""

    words: Ints  # [n-grams, order], as places in the vocabulary
    costs: Floats
    back_off_costs: Floats
    lines: Ints


def read_arpa(stream: Stream) -> tuple[list[str], list[Section]]:
    """The vocabulary, in the order of the unigrams, and the n-grams of each order."""
    lines: Lines = ((number, line) for number, line in enumerate(stream.lines(), 1) if line)
    if not any(line == b"\\data\\" for _, line in lines):
        raise InputError("not a model: an ARPA file has the line \\data\\, and this has none")
    counts: list[int] = []
    number, line = _next(lines)
    while stated := re.fullmatch(rb"ngram\s+%d\s*=\s*(\d{1,18})" % (len(counts) + 1), line):
        counts.append(int(stated[1]))
        number, line = _next(lines)
    if not any(counts[:1]):
        raise InputError(f"line {number}: expected `ngram 1=` and a count above 0")

    vocabulary: dict[bytes, int] = {}
    sections = []
    for order, count in enumerate(counts, 1):
        _expect(b"\\%d-grams:" % order, number, line)
        sections.append(_section(lines, order, count, vocabulary))
        number, line = _next(lines)
    _expect(b"\\end\\", number, line)
    numbered = zip(vocabulary, sections[0].lines, strict=False)
    return [_word(text, line, vocabulary) for text, line in numbered], sections


def _next(lines: Lines) -> tuple[int, bytes]:
    for numbered in lines:
        return numbered
    raise InputError("the file is cut short: it has no \\end\\")


def _expect(heading: bytes, number: int, line: bytes) -> None:
    if line != heading:
        raise InputError(
            f"line {number}: by the header's counts {heading.decode()} is due, not {shown(line)}"
        )


def _word(text: bytes, line: int, vocabulary: dict[bytes, int]) -> str:
    """With composed accents, unless that would make it another word of the file."""
    try:
        word = decode(text)
    except InputError as error:
        raise InputError(f"line {line}: {error}") from None
    return text.decode() if word.encode() in vocabulary else word


def _section(lines: Lines, order: int, count: int, vocabulary: dict[bytes, int]) -> Section:
    words, numbers, logarithms = array("q"), array("q"), array("d")
    for _ in range(count):
        number, line = _next(lines)
        fields = line.split()
        try:
            (back_off,) = fields[order + 1 :] or (b"0",)
            logarithms.extend((float(fields[0]), float(back_off)))
            if order == 1:
                vocabulary.setdefault(fields[1], len(vocabulary))
            words.extend([vocabulary[fields[place]] for place in range(1, order + 1)])
        except (IndexError, ValueError):
            raise InputError(
                f"line {number}: expected one of the header's {count} {order}-grams, with its "
                f"probability and any back-off weight, not {shown(line)}"
            ) from None
        except KeyError as error:
            raise InputError(f"line {number}: {shown(error.args[0])} has no unigram") from None
        numbers.append(number)
    table = np.array(logarithms).reshape(-1, 2)
    if len(faults := np.flatnonzero(~(table < -IMPOSSIBLE + 1).all(axis=1))):
        raise InputError(f"line {numbers[faults[0]]}: has a number that is no logarithm")
    costs, back_off_costs = -math.log(10) * np.where(np.isinf(table), IMPOSSIBLE, table).T
    return Section(np.array(words).reshape(-1, order), costs, back_off_costs, np.array(numbers))
