"""Tokenised words as running text, in which punctuation is attached and spaces matter.

What comes before a word depends on its *place*. Places are the states of a small automaton, so a
lattice can be split until each arc has one.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from fstlm.lattice.arrays import Ints
from fstlm.lattice.graph import Lattice
from fstlm.lattice.kernel import kernel
from fstlm.lattice.order import Arrangement, arrange

# A place is a sum of these.
PLAIN, ATTACHED, QUOTED, FIRST = 0, 1, 2, 4
PLACES = FIRST + 1

LEANS_LEFT = re.compile(r"[.,!?;:%)\]}…]+|['’](?:s|t|m|d|re|ve|ll)?|n['’]t|@-@", re.IGNORECASE)
LEANS_RIGHT = re.compile(r"[(\[{¿¡$£]|@-@")
QUOTES = frozenset('"“”„«»')
MOSES_ESCAPES = {
    **{"&apos;": "'", "&quot;": '"', "&lt;": "<", "&gt;": ">", "&amp;": "&"},
    **{"&#91;": "[", "&#93;": "]", "&#124;": "|"},
}


@lru_cache(2**16)
def written(word: str, place: int) -> tuple[bool, str, int]:
    """Whether a space comes before a word at this place, its text, and the place after it."""
    if not word:
        return False, "", place
    text = re.sub("|".join(MOSES_ESCAPES), lambda escape: MOSES_ESCAPES[escape[0]], word)
    quoted, is_quote = bool(place & QUOTED), text in QUOTES
    left = quoted if is_quote else bool(LEANS_LEFT.fullmatch(text))
    right = not quoted if is_quote else bool(LEANS_RIGHT.fullmatch(text))
    spaced = not (left or place & (ATTACHED | FIRST))
    return spaced, "-" if text == "@-@" else text, ATTACHED * right + QUOTED * (quoted != is_quote)


def running_text(words: Sequence[str]) -> str:
    parts, place = [], FIRST
    for word in words:
        spaced, text, place = written(word, place)
        parts.append(" " * spaced + text)
    return "".join(parts)


def is_upper_case(words: Iterable[str]) -> bool:
    """Whether they are in capitals, as speech systems write, but for marks such as `<unk>`."""
    return "".join(word for word in words if not word.startswith(("<", "[", "&"))).isupper()


def split_by_place(lattice: Lattice) -> tuple[Arrangement, Ints]:
    """A copy of an acyclic lattice's arcs for each place that they can have, and those places."""
    words, numbers = lattice.vocabulary
    following = np.array([[written(word, place)[2] for place in range(PLACES)] for word in words])
    arcs, places = _reachable(lattice.source, lattice.target, numbers, following, lattice.states)
    after = np.where(lattice.target[arcs] == lattice.end, 0, following[numbers[arcs], places])
    source, target = lattice.source[arcs] * PLACES + places, lattice.target[arcs] * PLACES + after
    split = arrange(source, target, FIRST, lattice.end * PLACES)
    return split._replace(arcs=arcs[split.arcs]), places[split.arcs]


@kernel
def _reachable(
    source: Ints, target: Ints, words: Ints, following: Ints, states: int
) -> tuple[Ints, Ints]:
    """Each pair of an arc and a place that some path comes to."""
    reached = np.zeros((states, PLACES), np.bool_)
    reached[0, FIRST] = True
    arcs, places = [0][:0], [0][:0]
    for arc in range(len(source)):
        for place in range(PLACES):
            if reached[source[arc], place]:
                reached[target[arc], following[words[arc], place]] = True
                arcs.append(arc)
                places.append(place)
    return np.array(arcs), np.array(places)
