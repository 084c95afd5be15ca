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
    {"<s>", "</s>", "<sil>", "!NULL", "!SENT_START", "!SENT_END", "!ENTER", "!EXIT"},
    {
        "[SILENCE]",
        "[SENTENCE-BEGIN]",
        "[SENTENCE-END]",
        "[SENTENCE_BEGIN]",
        "[SENTENCE_END]",
    },  # RASR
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
    """Reduce a symbol table to the labels in use. Two labels may have the same symbol.

    Returns:
        The labels, in which any that stands for `<eps>` is 0, and their table.

    Raises:
        InputError: if a label is not in the table.
    """
    symbols = {0: EPSILON}
    other_epsilons = []
    for label in sorted_unique(labels).tolist():
        if label == 0:
            continue
        symbol = table.get(label, HIFST_LABELS.get(label))
        if symbol is None:
            raise InputError(f"label {label} is not in the symbol table; is it the right one?")
        if symbol == EPSILON:
            other_epsilons.append(label)
        else:
            symbols[label] = symbol
    if other_epsilons:
        labels = np.where(np.isin(labels, other_epsilons), 0, labels)
    return labels, symbols


def merge_duplicate_symbols(labels: Ints, table: Symbols) -> tuple[Ints, Symbols]:
    """Give each symbol only its lowest label, as an OpenFst symbol table requires.

    Returns:
        The new labels and their table.
    """
    if len(set(table.values())) == len(table):
        return labels, table
    lowest_label = {symbol: label for label, symbol in sorted(table.items(), reverse=True)}
    old_labels = sorted(table)
    new_labels = np.array([lowest_label[table[label]] for label in old_labels], np.int64)
    merged_table = {label: symbol for symbol, label in lowest_label.items()}
    return new_labels[np.searchsorted(old_labels, labels)], merged_table
