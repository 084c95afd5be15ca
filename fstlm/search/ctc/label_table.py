"""The labels as arrays for the kernels, and the choice of the labels to try in a frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Ints, offsets
from fstlm.search.ctc.emissions import LogProbabilities
from fstlm.search.ctc.labels import SEPARATOR, CtcLabels, starts_character
from fstlm.search.ctc.records import BLANK, Records, inner_kernel
from fstlm.search.trie import symbol_bit

SEPARATOR_BIT = 1  # the `first_bits` of a label with no text

LABEL = np.dtype(
    [
        ("first_bits", "i8"),  # the `symbol_bit` of its first byte, as written and as folded
        ("letters", "i4"),  # how many characters it writes
        ("before", "i4"),  # a `Boundary`
        ("after", "i4"),
    ]
)

# A label to try in the current frame, with its `ctc` cost.
CANDIDATE = np.dtype([("cost", "f8"), ("label", "i8")])


class LabelTexts(NamedTuple):
    """UTF-8 text for each label: label `n` has `text[first_byte[n] : first_byte[n + 1]]`."""

    first_byte: Ints
    text: Ints

    @classmethod
    def of(cls, texts: list[bytes]) -> "LabelTexts":
        """Store the texts end to end."""
        lengths = np.array([len(text) for text in texts])
        return cls(offsets(lengths), np.array(list(b"".join(texts)), np.int64))


class LabelTable(NamedTuple):
    """What the kernels know about each column of the emissions.

    Attributes:
        labels: `LABEL` records.
        is_blank: whether each label writes nothing, as the blank and the special labels do.
        blanks: the columns for which that is true.
        written: what each label writes.
        folded: the same with its case folded, for matching hotwords.
    """

    labels: Records
    is_blank: NDArray[np.bool_]
    blanks: Ints
    written: LabelTexts
    folded: LabelTexts

    @classmethod
    def of(cls, labels: CtcLabels) -> "LabelTable":
        """Convert labels to arrays."""
        pieces = [piece or SEPARATOR for piece in labels.pieces]
        texts = [piece.text for piece in pieces]
        folded = [_fold_case(text) for text in texts]
        records = np.zeros(len(pieces), LABEL)
        records["first_bits"] = list(map(_first_bits, texts, folded))
        records["letters"] = [sum(map(starts_character, text)) for text in texts]
        records["before"] = [piece.before for piece in pieces]
        records["after"] = [piece.after for piece in pieces]
        is_blank = np.array([piece is None for piece in labels.pieces])
        blanks = np.flatnonzero(is_blank)
        return cls(records, is_blank, blanks, LabelTexts.of(texts), LabelTexts.of(folded))


def _fold_case(text: bytes) -> bytes:
    """Fold the case of a label's text. A byte that is only part of a character is unchanged."""
    return text.decode(errors="surrogateescape").casefold().encode(errors="surrogateescape")


def _first_bits(written: bytes, folded: bytes) -> int:
    """Return the `first_bits` of a label with these texts."""
    return symbol_bit(written[0]) | symbol_bit(folded[0]) if written else SEPARATOR_BIT


@inner_kernel
def choose_candidates(
    frame: LogProbabilities, table: LabelTable, beam: float, candidates: Records
) -> int:
    """List the likeliest labels of a frame in `candidates`, best first, and return their number.

    They are those within `beam` of the best, as far as they fit. The likeliest of the labels that
    write nothing stands for them all, as `BLANK`.
    """
    blank_cost = np.inf
    for index in range(len(table.blanks)):
        blank_cost = min(blank_cost, -np.float64(frame[table.blanks[index]]))
    count = 0
    if blank_cost < np.inf:
        count = _insert_candidate(candidates, count, BLANK, blank_cost)

    cutoff = blank_cost + beam
    for label in range(len(frame)):
        cost = -np.float64(frame[label])
        if cost < cutoff and not table.is_blank[label]:
            count = _insert_candidate(candidates, count, label, cost)
            cutoff = candidates[0].cost + beam
            if count == len(candidates):
                cutoff = min(cutoff, candidates[count - 1].cost)
    while count > 1 and candidates[count - 1].cost > candidates[0].cost + beam:
        count -= 1
    return count


@inner_kernel
def _insert_candidate(candidates: Records, count: int, label: int, cost: float) -> int:
    """Insert a label into the sorted list, dropping the last if it is full. Return its length."""
    position = min(count, len(candidates) - 1)
    while position > 0 and candidates[position - 1].cost > cost:
        candidates[position] = candidates[position - 1]
        position -= 1
    candidates[position].cost = cost
    candidates[position].label = label
    return min(count + 1, len(candidates))
