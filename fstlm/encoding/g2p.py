"""Grapheme-to-phoneme conversion (G2P) with a joint-sequence model (Bisani and Ney 2008)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pynini
import pywrapfst

from fstlm.encoding.graphones import Entry, Graphone, align
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.fst import ArcTable

ORDER = 7
DISCOUNTS = np.array([0, 0.9, 1.4, 1.9])  # Kneser-Ney discounts for counts of 0, 1, 2 and more

# The symbols that mark a word's boundaries. Graphones have the IDs above them.
END = 0
START = 1


class G2PModel:
    """An n-gram model over graphones, trained on a lexicon, which pronounces OOV words.

    The model is a transducer from letters to graphones.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        graphone_ids: dict[Graphone, int] = {("", ()): END, (" ", ()): START}
        text = []
        for graphones in align(entries):
            text.append(START)
            for graphone in graphones:
                text.append(graphone_ids.setdefault(graphone, len(graphone_ids)))
            text.append(END)
        self._phones = [phones for _, phones in graphone_ids]
        code_points = [ord(letter) for letter, _ in list(graphone_ids)[START + 1 :]]
        input_labels = np.array([0, 0, *code_points])  # END and START read no letter
        self._fst = _ngram_transducer(np.array(text or [START, END]), input_labels)

    def guess(self, word: str) -> tuple[str, ...]:
        """Return a word's most likely phones; none if it has a letter that the lexicon lacks."""
        letters = pynini.accep(pynini.escape(word), token_type="utf8")
        best = pywrapfst.shortestpath(pywrapfst.compose(letters, self._fst))
        graphone_ids = ArcTable.from_fst(best).outputs[::-1]  # OpenFst lists the path backwards
        return tuple(phone for graphone in graphone_ids for phone in self._phones[graphone])


class _Ngrams(NamedTuple):
    """All n-grams of a text, in arrays indexed by n-gram ID. N-gram 0 is the empty one.

    Attributes:
        history: the ID of the n-gram without its last symbol.
        suffix: the ID of the n-gram without its first symbol, to which it backs off.
        symbol: the last symbol.
        counts: the Kneser-Ney count.
        length: the number of symbols.
    """

    history: Ints
    suffix: Ints
    symbol: Ints
    counts: Ints
    length: Ints


def _ngram_transducer(text: Ints, input_labels: Ints) -> pywrapfst.Fst:
    """Estimate an interpolated Kneser-Ney model, and return it as a transducer.

    A state is a history, and backs off by an epsilon arc.

    Args:
        text: the training sequences end to end, each between `START` and `END`.
        input_labels: the input label for each symbol. The output label is the symbol itself.
    """
    ngrams = _count_ngrams(text)
    history_counts = np.bincount(ngrams.history, ngrams.counts, len(ngrams.counts))
    probabilities, backoffs = _kneser_ney(ngrams, history_counts, len(input_labels))

    # Each n-gram that is a history has a state. An arc leads to its n-gram's longest such suffix.
    is_history = history_counts > 0
    state = np.cumsum(is_history) - 1
    next_history = np.arange(len(is_history))
    for length in range(1, ORDER + 1):
        ids = np.flatnonzero(ngrams.length == length)
        next_history[ids] = np.where(is_history[ids], ids, next_history[ngrams.suffix[ids]])

    finals = np.full(state[-1] + 1, np.inf)
    word_ends = np.flatnonzero(ngrams.symbol == END)
    finals[state[ngrams.history[word_ends]]] = -np.log(probabilities[word_ends])

    # The arcs that emit a symbol come first, and the back-off arcs follow.
    emitting = np.flatnonzero(ngrams.symbol > START)
    backing_off = np.flatnonzero(is_history)[1:]
    source = state[np.r_[ngrams.history[emitting], backing_off]]
    target = state[np.r_[next_history[emitting], ngrams.suffix[backing_off]]]
    outputs = np.r_[ngrams.symbol[emitting], np.zeros_like(backing_off)]
    inputs = input_labels[outputs]
    costs = -np.log(np.r_[probabilities[emitting], backoffs[backing_off]])

    start = int(state[np.argmax(ngrams.symbol == START)])
    order = np.lexsort((inputs, source))
    table = ArcTable(
        start, finals, source[order], target[order], inputs[order], outputs[order], costs[order]
    )
    return table.to_fst().arcsort()


def _kneser_ney(
    ngrams: _Ngrams, history_counts: Floats | Ints, vocabulary_size: int
) -> tuple[Floats, Floats]:
    """Return each n-gram's interpolated probability, and its back-off weight as a history.

    `history_counts` holds the total count of the n-grams that extend each n-gram.
    """
    ngram_count = len(ngrams.counts)
    discounts = DISCOUNTS[ngrams.counts.clip(max=len(DISCOUNTS) - 1)]
    discounted_counts = ngrams.counts - discounts
    backoffs = np.bincount(ngrams.history, discounts, ngram_count) / history_counts.clip(1)
    probabilities = np.full(ngram_count, 1 / vocabulary_size)  # unigrams back off to uniform
    for length in range(1, ORDER + 1):
        ids = np.flatnonzero(ngrams.length == length)
        history = ngrams.history[ids]
        probabilities[ids] = discounted_counts[ids] / history_counts[history]
        probabilities[ids] += backoffs[history] * probabilities[ngrams.suffix[ids]]
    return probabilities, backoffs


def _count_ngrams(text: Ints) -> _Ngrams:
    """List the n-grams of a text up to `ORDER`, shortest first, with their Kneser-Ney counts.

    An n-gram of the highest order, or one that begins with `START`, has its raw count. Any other
    has its continuation count: the number of distinct symbols that precede it.
    """
    empty = _Ngrams(*np.array([[0], [0], [-1], [0], [0]]))
    levels = [empty]
    next_id = 1
    positions = np.arange(len(text))  # where the n-grams of the current length end
    ngram_at = np.zeros(len(text), np.int64)  # the longest n-gram so far that ends at each position
    for length in range(1, ORDER + 1):
        keys = ngram_at[positions - 1] * (text.max() + 1) + text[positions]
        _, first, inverse, counts = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        ends = positions[first]  # of each n-gram's first occurrence
        begins_word = text[ends - length + 1] == START
        has_raw_count = (begins_word | (length == ORDER)) & (text[ends] != START)
        level = _Ngrams(
            history=ngram_at[ends - 1],
            suffix=ngram_at[ends],
            symbol=text[ends],
            counts=np.where(has_raw_count, counts, 0),
            length=np.full(len(ends), length),
        )
        levels.append(level)
        ngram_at[positions] = next_id + inverse
        next_id += len(ends)
        positions = positions[~begins_word[inverse]]

    ngrams = _Ngrams(*np.concatenate(levels, axis=1))
    continuation_counts = np.bincount(ngrams.suffix, minlength=next_id)
    ngrams.counts[1:] += continuation_counts[1:]
    return ngrams
