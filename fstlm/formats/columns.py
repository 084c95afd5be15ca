"""Parsing the fields of text formats into arrays, a whole column at a time for speed.

The parsers take a column's fields and the line number of each. If a field is invalid, they raise an
InputError that names its line and says what was `expected`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from fstlm.errors import InputError
from fstlm.files import decode_utf8
from fstlm.formats.lattice_file import check_count, check_score_count
from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.graph import Tape
from fstlm.lattice.symbols import EPSILON, EPSILONS, Symbols

NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.I)

# What a file's numbers can be (`--scores`), and how each type becomes costs. Subtracting from 0,
# unlike negating, never gives -0.0.
SCORE_TYPES: dict[str, Callable[[Floats], Floats]] = {
    "costs": lambda numbers: numbers,
    "log": lambda numbers: 0 - numbers,
    "log10": lambda numbers: 0 - numbers * np.log(10),
    "probabilities": lambda numbers: 0 - np.log(numbers),
}


class WordArcs(NamedTuple):
    """Arcs with one word each, made by splitting arcs that carry phrases.

    Attributes:
        source: [arcs], the state that each arc leaves.
        target: [arcs], the state that each arc enters.
        words: each arc's word, which is empty for an empty phrase.
        line_numbers: the line that each arc's phrase came from.
        first_arcs: [phrases], the index of each phrase's first arc.
    """

    source: Ints
    target: Ints
    words: list[bytes]
    line_numbers: list[int]
    first_arcs: Ints


def to_costs(numbers: Floats, score_type: str) -> Floats:
    """Convert numbers of one of the `SCORE_TYPES` to costs: negative natural logarithms."""
    if score_type == "probabilities" and numbers.min(initial=0) < 0:
        raise InputError(
            f"{numbers.min():g} is not a probability; for logarithms give --scores log"
        )
    with np.errstate(divide="ignore", over="ignore"):
        return SCORE_TYPES[score_type](numbers)


def quote_field(field: bytes) -> str:
    """Return the start of a field or line in quotes, for an error message."""
    return repr(field[:60].decode(errors="replace"))


def parse_integers(
    fields: Sequence[bytes], line_numbers: Sequence[int], expected: str, limit: int = 2**60
) -> Ints:
    """Parse integers that are at least 0 and below `limit`."""
    try:
        numbers = np.fromiter(map(int, fields), np.int64, len(fields))
        if numbers.min(initial=0) >= 0 and numbers.max(initial=-1) < limit:
            return numbers
    except (ValueError, OverflowError):
        pass
    raise _first_error(fields, line_numbers, expected, lambda field: 0 <= int(field) < limit)


def parse_floats(
    fields: Sequence[bytes], line_numbers: Sequence[int], expected: str = "a weight"
) -> Floats:
    """Parse floating-point numbers, which may be infinite but not NaN."""
    try:
        numbers = np.fromiter(map(float, fields), np.float64, len(fields))
        if not np.isnan(numbers).any():
            return numbers
    except ValueError:
        pass
    raise _first_error(fields, line_numbers, expected, lambda field: not np.isnan(float(field)))


def parse_words(fields: Sequence[bytes], line_numbers: Sequence[int]) -> Tape:
    """Turn words into labels and a new symbol table. An empty field is epsilon."""
    label_of = dict(zip(dict.fromkeys(fields), count(1)))  # in order of first appearance
    try:
        symbols = {label: decode_utf8(field) for field, label in label_of.items()}
    except InputError:
        raise _first_error(
            fields, line_numbers, "UTF-8 text", lambda field: decode_utf8(field) is not None
        ) from None
    epsilons = {"", *EPSILONS}
    for field, label in label_of.items():
        if symbols[label] in epsilons:
            label_of[field] = 0
    labels = np.fromiter(map(label_of.__getitem__, fields), np.int64, len(fields))
    return Tape(labels, {**symbols, 0: EPSILON})


def parse_labels(
    fields: Sequence[bytes], line_numbers: Sequence[int], symbols: Symbols | None
) -> Tape:
    """Parse a column as labels in `symbols` if every field is a number, and otherwise as words."""
    if all(map(bytes.isdigit, fields)):
        return Tape(parse_integers(fields, line_numbers, "a label"), symbols)
    return parse_words(fields, line_numbers)


def sparse_rows_to_columns(rows: Sequence[Mapping[str, float]]) -> dict[str, Floats]:
    """Turn rows of named values into one array for each name, with 0 where a row lacks it."""
    names = dict.fromkeys(chain.from_iterable(rows))
    check_score_count(len(names) * len(rows))
    return {name: np.array([row.get(name, 0.0) for row in rows]) for name in names}


def split_phrase_arcs(
    source: Ints, target: Ints, phrases: Sequence[Sequence[bytes]], line_numbers: Sequence[int]
) -> WordArcs:
    """Split arcs with any number of words into chains of one-word arcs, through new states."""
    chain_lengths = np.array([len(phrase) or 1 for phrase in phrases], np.int64)
    bounds = offsets(chain_lengths)
    arc_count = check_count(bounds[-1], "arcs")
    first_arcs = bounds[:-1]
    last_arcs = bounds[1:] - 1

    # Lay all the arcs end to end through new states, then attach each chain's two ends.
    first_new_state = max(source.max(initial=0), target.max(initial=0)) + 1
    new_source = first_new_state + np.arange(arc_count)
    new_target = new_source + 1
    new_source[first_arcs] = source
    new_target[last_arcs] = target
    words = [word for phrase in phrases for word in phrase or [b""]]
    word_line_numbers = np.repeat(line_numbers, chain_lengths).tolist()
    return WordArcs(new_source, new_target, words, word_line_numbers, first_arcs)


def _first_error(
    fields: Sequence[bytes],
    line_numbers: Sequence[int],
    expected: str,
    is_valid: Callable[[bytes], bool],
) -> InputError:
    """Return the error for the first field that `is_valid` rejects, by returning or by raising."""

    def is_invalid(field: bytes) -> bool:
        try:
            return not is_valid(field)
        except (ValueError, InputError):
            return True

    index = next(index for index, field in enumerate(fields) if is_invalid(field))
    return InputError(
        f"line {line_numbers[index]}: expected {expected}, not {quote_field(fields[index])}"
    )
