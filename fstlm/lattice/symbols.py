"""Symbols: what the labels on arcs stand for."""

from collections.abc import Mapping

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints, distinct

Symbols = Mapping[int, str]

EPSILON = "<eps>"
EPSILONS = frozenset({EPSILON, "<epsilon>"})

# Marks that decoders put on arcs. They are not scored, counted or printed.
NON_WORDS = EPSILONS.union(
    {"<s>", "</s>", "<sil>", "!NULL", "!SENT_START", "!SENT_END", "!ENTER", "!EXIT"}
)

# HiFST's labels for a deleted and an unknown source word, which its word maps do not list.
HIFST_LABELS = {999_999_999: EPSILON, 999_999_998: "<unk>"}

# The output table of a subword lattice or mapping transducer is named
# "fstlm-units <version> <fingerprint of the encoding>".
UNITS_TABLE, UNITS_VERSION = "fstlm-units", "1"


def units_table_name(fingerprint: str) -> str:
    return f"{UNITS_TABLE} {UNITS_VERSION} {fingerprint}"


def fingerprint_in(table_name: str) -> str | None:
    """Of the encoding whose units a table of this name lists, if it lists units."""
    match table_name.split():
        case [name, version, fingerprint] if name == UNITS_TABLE:
            if version != UNITS_VERSION:
                raise InputError(f"has subword format version {version}; upgrade fstlm")
            return fingerprint
    return None


def symbols_in_use(labels: Ints, table: Symbols) -> tuple[Ints, Symbols]:
    """The part of a table that `labels` use, and the labels with one number for each symbol."""
    used = distinct(labels)
    numbers = {EPSILON: 0}
    try:
        shared = [
            numbers.setdefault(table[n] if n in table else HIFST_LABELS[n], n) if n else 0
            for n in used.tolist()
        ]
    except KeyError as error:
        raise InputError(
            f"label {error} is not in the symbol table; is it the right one?"
        ) from None
    if len(numbers) - 1 < np.count_nonzero(used):
        labels = np.array(shared, np.int64)[np.searchsorted(used, labels)]
    return labels, {n: symbol for symbol, n in numbers.items()}
