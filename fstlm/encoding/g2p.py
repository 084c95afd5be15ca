"""Guessing pronunciations with a joint-sequence transducer (Bisani and Ney 2008)."""

from collections.abc import Sequence

import numpy as np
import pynini
import pywrapfst

from fstlm.encoding.graphones import Entry, Graphone, align
from fstlm.lattice.arrays import Ints
from fstlm.lattice.fst import ArcTable

ORDER = 7
DISCOUNTS = np.array([0, 0.9, 1.4, 1.9])  # Kneser-Ney's, for a count of 0, 1, 2, and more
END, START = 0, 1


class G2PModel:
    """An n-gram model of graphones, as a transducer from their letters to themselves."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        numbers: dict[Graphone, int] = {("", ()): END, (" ", ()): START}
        text = [
            number
            for graphones in align(entries)
            for number in (START, *(numbers.setdefault(g, len(numbers)) for g in graphones), END)
        ]
        self._phones = [phones for _, phones in numbers]
        letters = np.array([0, 0, *(ord(letter) for letter, _ in list(numbers)[2:])])
        self._fst = _ngram_transducer(np.array(text or [START, END]), letters)

    def guess(self, word: str) -> tuple[str, ...]:
        """The phones on the best path: none, if the word has a letter that the lexicon lacks."""
        letters = pynini.accep(pynini.escape(word), token_type="utf8")
        best = ArcTable.from_fst(pywrapfst.shortestpath(pywrapfst.compose(letters, self._fst)))
        return tuple(phone for label in best.outputs[::-1] for phone in self._phones[label])


def _ngram_transducer(text: Ints, inputs: Ints) -> pywrapfst.Fst:
    """Interpolated Kneser-Ney. A state is a history, and backs off by an epsilon arc."""
    history, shorter, symbol, counts, order = _ngrams(text)
    discounts = DISCOUNTS[counts.clip(max=len(DISCOUNTS) - 1)]
    totals = np.bincount(history, counts, len(counts))
    is_state = totals > 0
    spare = np.bincount(history, discounts, len(counts)) / totals.clip(1)
    chances, reached = np.full(len(counts), 1 / len(inputs)), np.arange(len(counts))
    for length in range(1, ORDER + 1):
        own = np.flatnonzero(order == length)
        chances[own] = (counts - discounts)[own] / totals[history[own]]
        chances[own] += spare[history[own]] * chances[shorter[own]]
        reached[own] = np.where(is_state[own], own, reached[shorter[own]])

    state = np.cumsum(is_state) - 1
    finals, ends = np.full(state[-1] + 1, np.inf), np.flatnonzero(symbol == END)
    finals[state[history[ends]]] = -np.log(chances[ends])
    onward, back = np.flatnonzero(symbol > START), np.flatnonzero(is_state)[1:]
    source = state[np.r_[history[onward], back]]
    target = state[np.r_[reached[onward], shorter[back]]]
    outputs, costs = np.r_[symbol[onward], 0 * back], -np.log(np.r_[chances[onward], spare[back]])
    arcs = np.lexsort((inputs[outputs], source))
    source, target, outputs, costs = source[arcs], target[arcs], outputs[arcs], costs[arcs]
    start = int(state[np.argmax(symbol == START)])
    table = ArcTable(start, finals, source, target, inputs[outputs], outputs, costs)
    return table.to_fst().arcsort()


def _ngrams(text: Ints) -> Ints:
    """Rows that give each n-gram less its last symbol, less its first, that last symbol, its
    Kneser-Ney count and its length. N-gram 0 is empty."""
    tables = [np.array([[0], [0], [-1], [0], [0]])]
    places, ending = np.arange(len(text)), np.zeros(len(text), np.int64)  # the n-gram at each place
    for length in range(1, ORDER + 1):
        keys = ending[places - 1] * (text.max() + 1) + text[places]
        _, first, kind, counts = np.unique(keys, True, True, True)
        at = places[first]
        opens = text[at - length + 1] == START
        counts *= (opens | (length == ORDER)) & (text[at] != START)
        table = [ending[at - 1], ending[at], text[at], counts, np.full(len(at), length)]
        ending[places] = kind + sum(each.shape[1] for each in tables)
        tables.append(np.array(table))
        places = places[~opens[kind]]
    ngrams = np.concatenate(tables, axis=1)
    ngrams[3, 1:] += np.bincount(ngrams[1], minlength=ngrams.shape[1])[1:]  # the ways to precede it
    return ngrams
