"""Symbol tables, which map the integer labels on arcs to words or units."""

from collections.abc import Mapping

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints, sorted_unique

Symbols = Mapping[int, str]

EPSILON = "<eps>"
EPSILONS = frozenset({EPSILON, "<epsilon>"})

# Markers that decoders put on arcs. They are not scored, counted or printed.
NON_WORDS = EPSILONS.union(
    {"<s>", "</s>", "<sil>", "!NULL", "!SENT_START", "!SENT_END", "!ENTER", "!EXIT"}
)

# HiFST's labels for a deleted and an OOV source word, which its word maps do not list.
HIFST_LABELS = {999_999_999: EPSILON, 999_999_998: "<unk>"}

# The output symbol table of a subword lattice or mapping transducer is named
# "fstlm-units <version> <fingerprint of the encoding>".
UNITS_TABLE = "fstlm-units"
UNITS_VERSION = "1"


def units_table_name(fingerprint: str) -> str:
    """Return the name for the symbol table of the units of the encoding with this fingerprint."""
    return f"{UNITS_TABLE} {UNITS_VERSION} {fingerprint}"


def parse_units_table_name(table_name: str) -> str | None:
    """Return the encoding's fingerprint from the name of a units table; None for other names."""
    match table_name.split():
        case [name, version, fingerprint] if name == UNITS_TABLE:
            if version != UNITS_VERSION:
                raise InputError(f"has subword format version {version}; upgrade fstlm")
            return fingerprint
    return None


def symbols_in_use(labels: Ints, table: Symbols) -> tuple[Ints, Symbols]:
    """Reduce a symbol table to the labels in use, with one label for each symbol.

    Returns:
        The labels, in which those that share a symbol are merged into the lowest, and their table.

    Raises:
        InputError: if a label is not in the table.
    """
    used_labels = sorted_unique(labels)
    label_of_symbol = {EPSILON: 0}
    merged_labels = []
    for label in used_labels.tolist():
        if label == 0:
            symbol = EPSILON
        elif label in table:
            symbol = table[label]
        elif label in HIFST_LABELS:
            symbol = HIFST_LABELS[label]
        else:
            raise InputError(f"label {label} is not in the symbol table; is it the right one?")
        merged_labels.append(label_of_symbol.setdefault(symbol, label))
    has_duplicates = len(label_of_symbol) - 1 < np.count_nonzero(used_labels)
    if has_duplicates:
        labels = np.array(merged_labels, np.int64)[np.searchsorted(used_labels, labels)]
    return labels, {label: symbol for symbol, label in label_of_symbol.items()}
