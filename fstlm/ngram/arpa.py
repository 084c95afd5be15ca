"""Reading ARPA files, which list a back-off model's n-grams with their log10 probabilities."""

import math
import re
from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fstlm.errors import InputError
from fstlm.files import decode_utf8
from fstlm.formats.columns import quote_field
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.words import normal_form
from fstlm.stream import Stream

LOG10_OF_ZERO = -99.0  # what most tools write in place of minus infinity
MAX_LOG10 = 100.0  # no real probability or back-off weight is this large

NumberedLines = Iterator[tuple[int, bytes]]


class Section(NamedTuple):
    """The n-grams of one order.

    Attributes:
        words: [n-grams, order], indices into the vocabulary.
        costs: [n-grams], negative natural logarithms of the probabilities.
        back_off_costs: [n-grams], negative natural logarithms of the back-off weights.
        lines: [n-grams], the line number of each n-gram, for messages.
    """

    words: Ints
    costs: Floats
    back_off_costs: Floats
    lines: Ints


def read_arpa(stream: Stream) -> tuple[list[str], list[Section]]:
    """Read an ARPA file. Return its vocabulary, in unigram order, and a section for each order."""
    lines: NumberedLines = ((number, line) for number, line in enumerate(stream.lines(), 1) if line)
    if not any(line == b"\\data\\" for _, line in lines):
        raise InputError("not a model: an ARPA file has the line \\data\\, and this has none")

    counts: list[int] = []
    line_number, line = _next_line(lines)
    while declared := re.fullmatch(rb"ngram\s+%d\s*=\s*(\d{1,18})" % (len(counts) + 1), line):
        counts.append(int(declared[1]))
        line_number, line = _next_line(lines)
    if not counts or counts[0] == 0:
        raise InputError(f"line {line_number}: expected `ngram 1=` and a count above 0")

    vocabulary: dict[bytes, int] = {}
    sections = []
    for order, count in enumerate(counts, 1):
        _check_heading(b"\\%d-grams:" % order, line_number, line)
        sections.append(_read_section(lines, order, count, vocabulary))
        line_number, line = _next_line(lines)
    _check_heading(b"\\end\\", line_number, line)

    unigrams = zip(vocabulary, sections[0].lines, strict=False)
    words = [_decode_word(word, line_number, vocabulary) for word, line_number in unigrams]
    return words, sections


def _next_line(lines: NumberedLines) -> tuple[int, bytes]:
    """Return the next line's number and text. Raise InputError at the end of the file."""
    for numbered_line in lines:
        return numbered_line
    raise InputError("the file is cut short: it has no \\end\\")


def _check_heading(heading: bytes, line_number: int, line: bytes) -> None:
    """Raise InputError unless a line is the heading that the header's counts call for there."""
    if line != heading:
        raise InputError(
            f"line {line_number}: expected {heading.decode()}, going by the header's counts, "
            f"not {quote_field(line)}"
        )


def _decode_word(word: bytes, line_number: int, vocabulary: dict[bytes, int]) -> str:
    """Decode a word and normalise it to NFC, unless that would merge it with another word."""
    try:
        normalised = normal_form(decode_utf8(word))
    except InputError as error:
        raise InputError(f"line {line_number}: {error}") from None
    return word.decode() if normalised.encode() in vocabulary else normalised


def _read_section(
    lines: NumberedLines, order: int, count: int, vocabulary: dict[bytes, int]
) -> Section:
    """Read `count` n-grams of one order. Unigrams are added to `vocabulary`."""
    word_ids = array("q")
    line_numbers = array("q")
    log10_values = array("d")  # each n-gram's probability, then its back-off weight
    for _ in range(count):
        line_number, line = _next_line(lines)
        fields = line.split()
        try:
            (back_off,) = fields[order + 1 :] or (b"0",)  # a ValueError if there are more fields
            log10_values.extend((float(fields[0]), float(back_off)))
            if order == 1:
                vocabulary.setdefault(fields[1], len(vocabulary))
            word_ids.extend([vocabulary[fields[column]] for column in range(1, order + 1)])
        except (IndexError, ValueError):
            raise InputError(
                f"line {line_number}: expected one of the header's {count} {order}-grams, with its "
                f"probability and any back-off weight, not {quote_field(line)}"
            ) from None
        except KeyError as error:
            word = quote_field(error.args[0])
            raise InputError(f"line {line_number}: {word} has no unigram") from None
        line_numbers.append(line_number)

    table = np.array(log10_values).reshape(-1, 2)
    is_valid = (table < MAX_LOG10).all(axis=1)  # false for NaN too
    if not is_valid.all():
        line_number = line_numbers[is_valid.argmin()]
        raise InputError(f"line {line_number}: has a NaN, or too large a logarithm")
    finite_table = np.where(np.isinf(table), LOG10_OF_ZERO, table)
    costs, back_off_costs = -math.log(10) * finite_table.T
    words = np.array(word_ids).reshape(-1, order)
    return Section(words, costs, back_off_costs, np.array(line_numbers))
