"""The fields of a text format, turned into arrays a column at a time."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from fstlm.errors import InputError
from fstlm.files import decode
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Tape
from fstlm.lattice.symbols import EPSILON, EPSILONS, Symbols


def shown(field: bytes) -> str:
    """A field or line as a message quotes it."""
    return repr(field[:60].decode(errors="replace"))


def integers(fields: Sequence[bytes], lines: Sequence[int], meaning: str) -> Ints:
    """Numbers from 0 up. `lines` holds the line of each field, for the error if one is not."""
    try:
        numbers = np.fromiter(map(int, fields), np.int64, len(fields))
        if numbers.min(initial=0) >= 0 and numbers.max(initial=0) < 2**62:
            return numbers
    except (ValueError, OverflowError):
        pass
    raise _fault(fields, lines, meaning, lambda field: 0 <= int(field) < 2**62)


def reals(fields: Sequence[bytes], lines: Sequence[int], meaning: str = "a weight") -> Floats:
    try:
        numbers = np.fromiter(map(float, fields), np.float64, len(fields))
        if not np.isnan(numbers).any():
            return numbers
    except ValueError:
        pass
    raise _fault(fields, lines, meaning, lambda field: not np.isnan(float(field)))


def words(fields: Sequence[bytes], lines: Sequence[int]) -> Tape:
    """Labels for symbols that are written out."""
    numbers = dict(zip(dict.fromkeys(fields), count(1)))
    try:
        symbols = {number: decode(field) for field, number in numbers.items()}
    except InputError:
        raise _fault(fields, lines, "UTF-8 text", lambda field: bool(decode(field))) from None
    numbers = {field: n * (symbols[n] not in EPSILONS) for field, n in numbers.items()}
    labels = np.fromiter(map(numbers.__getitem__, fields), np.int64, len(fields))
    return Tape(labels, {**symbols, 0: EPSILON})


def labels(fields: Sequence[bytes], lines: Sequence[int], table: Symbols | None) -> Tape:
    """Labels in `table` if all the fields are numbers, and else symbols that are written out."""
    if all(map(bytes.isdigit, fields)):
        return Tape(integers(fields, lines, "a label"), table)
    return words(fields, lines)


def _fault(
    fields: Sequence[bytes], lines: Sequence[int], meaning: str, is_good: Callable[[bytes], bool]
) -> InputError:
    def fails(field: bytes) -> bool:
        try:
            return not is_good(field)
        except (ValueError, InputError):
            return True

    field, line = next(pair for pair in zip(fields, lines, strict=True) if fails(pair[0]))
    return InputError(f"line {line}: expected {meaning}, not {shown(field)}")
