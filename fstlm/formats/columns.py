"""The fields of a text format, turned into arrays a column at a time."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count

import numpy as np

from fstlm.errors import InputError
from fstlm.files import decode
from fstlm.formats.source import check_count, check_scores
from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.graph import Tape
from fstlm.lattice.symbols import EPSILON, EPSILONS, Symbols

NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.I)

# What the numbers in a file can be, and how they become costs.
SCORES: dict[str, Callable[[Floats], Floats]] = {
    "costs": lambda numbers: numbers,
    "log": lambda numbers: 0 - numbers,
    "log10": lambda numbers: 0 - numbers * np.log(10),
    "probabilities": lambda numbers: 0 - np.log(numbers),
}


def as_costs(numbers: Floats, scores: str) -> Floats:
    if scores == "probabilities" and numbers.min(initial=0) < 0:
        raise InputError(f"{numbers.min():g} is no probability; for logarithms give --scores log")
    with np.errstate(divide="ignore", over="ignore"):
        return SCORES[scores](numbers)


def shown(field: bytes) -> str:
    """A field or line as a message quotes it."""
    return repr(field[:60].decode(errors="replace"))


def integers(
    fields: Sequence[bytes], lines: Sequence[int], meaning: str, below: int = 2**60
) -> Ints:
    """Numbers from 0 up. `lines` holds the line of each field, for the error if one is not."""
    try:
        numbers = np.fromiter(map(int, fields), np.int64, len(fields))
        if numbers.min(initial=0) >= 0 and numbers.max(initial=-1) < below:
            return numbers
    except (ValueError, OverflowError):
        pass
    raise _fault(fields, lines, meaning, lambda field: 0 <= int(field) < below)


def reals(fields: Sequence[bytes], lines: Sequence[int], meaning: str = "a weight") -> Floats:
    try:
        numbers = np.fromiter(map(float, fields), np.float64, len(fields))
        if not np.isnan(numbers).any():
            return numbers
    except ValueError:
        pass
    raise _fault(fields, lines, meaning, lambda field: not np.isnan(float(field)))


def words(fields: Sequence[bytes], lines: Sequence[int]) -> Tape:
    """Labels for symbols that are written out. An empty field is epsilon."""
    numbers = dict(zip(dict.fromkeys(fields), count(1)))
    try:
        symbols = {number: decode(field) for field, number in numbers.items()}
    except InputError:
        raise _fault(fields, lines, "UTF-8 text", lambda field: decode(field) is not None) from None
    numbers = {field: n * (symbols[n] not in ("", *EPSILONS)) for field, n in numbers.items()}
    labels = np.fromiter(map(numbers.__getitem__, fields), np.int64, len(fields))
    return Tape(labels, {**symbols, 0: EPSILON})


def labels(fields: Sequence[bytes], lines: Sequence[int], table: Symbols | None) -> Tape:
    """Labels in `table` if all the fields are numbers, and else symbols that are written out."""
    if all(map(bytes.isdigit, fields)):
        return Tape(integers(fields, lines, "a label"), table)
    return words(fields, lines)


def dense(rows: Sequence[Mapping[str, float]]) -> dict[str, Floats]:
    """A column for each name, with 0 where a row lacks it."""
    names = dict.fromkeys(chain.from_iterable(rows))
    check_scores(len(names) * len(rows))
    return {name: np.array([row.get(name, 0.0) for row in rows]) for name in names}


def chains(
    source: Ints, target: Ints, phrases: Sequence[Sequence[bytes]]
) -> tuple[Ints, Ints, Ints, list[bytes]]:
    """Arcs with any number of words, as chains with one word an arc, through new states.

    Returns the new arcs' sources and targets, the first arc of each chain, and the words.
    """
    bounds = offsets(np.array([len(phrase) or 1 for phrase in phrases], np.int64))
    fresh = max(source.max(initial=0), target.max(initial=0)) + 1
    sources = fresh + np.arange(check_count(bounds[-1], "arcs"))
    targets = sources + 1
    sources[bounds[:-1]], targets[bounds[1:] - 1] = source, target
    return sources, targets, bounds[:-1], [word for phrase in phrases for word in phrase or [b""]]


def _fault(
    fields: Sequence[bytes], lines: Sequence[int], meaning: str, is_good: Callable[[bytes], bool]
) -> InputError:
    def fails(field: bytes) -> bool:
        try:
            return not is_good(field)
        except (ValueError, InputError):
            return True

    field, line = next(pair for pair in zip(fields, lines, strict=False) if fails(pair[0]))
    return InputError(f"line {line}: expected {meaning}, not {shown(field)}")
