"""Tokenised words as running text, in which punctuation is attached and spaces matter.

What comes before a word depends on its *place*. Places are the states of a small automaton, so a
lattice can be split until each arc has one.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fstlm.lattice.lattice import Lattice
from fstlm.lattice.order import Subgraph, arrange

# A *piece* is text to tokenise, after one of these marks of how it joins what comes before.
FIRST, SPACED, ATTACHED = "", " ", "\n"
MAX_PUNCTUATION_RUN = 5  # characters of punctuation in one piece

LEANS_LEFT = re.compile(r"[.,!?;:%)\]}…]+|['’](?:s|t|m|d|re|ve|ll)?|n['’]t|@-@", re.IGNORECASE)
LEANS_RIGHT = re.compile(r"[(\[{¿¡$£]|@-@")
QUOTES = frozenset('"“”„«»')
MOSES_ESCAPES = {
    **{"&apos;": "'", "&quot;": '"', "&lt;": "<", "&gt;": ">", "&amp;": "&"},
    **{"&#91;": "[", "&#93;": "]", "&#124;": "|"},
}


class Place(NamedTuple):
    joint: str = FIRST  # for a word that does not lean left
    quoted: bool = False
    # After punctuation: the piece so far if more is to be attached, else "". Otherwise None.
    run: str | None = None


def running_text(words: Sequence[str]) -> str:
    parts, place = [], Place()
    for word in words:
        joint, text, place = _written(word, place)
        parts.append(joint.replace(ATTACHED, "") + text)
    return "".join(parts)


def is_upper_case(words: Iterable[str]) -> bool:
    """Whether two letters in three are capitals, leaving out marks such as `<unk>`."""
    text = "".join(word for word in words if not word.startswith(("<", "[", "&")))
    return 3 * sum(map(str.isupper, text)) >= 2 * sum(map(str.isalpha, text))


def split_by_place(lattice: Lattice) -> tuple[Subgraph, list[str]]:
    """A copy of an acyclic lattice's arcs for each place that they can have, and their pieces."""
    words, numbers = lattice.vocabulary
    end, count = 1, 2  # the start is 0
    copies: list[dict[Place, int]] = [{Place(): 0}, *({} for _ in range(lattice.end))]
    moves, pieces = [], []
    for arc, (source, target) in enumerate(np.c_[lattice.source, lattice.target].tolist()):
        for place, copy in copies[source].items():
            for piece, after in _choices(words[numbers[arc]], place):
                if target == lattice.end and after.run:
                    continue
                reached = end if target == lattice.end else copies[target].setdefault(after, count)
                count += reached == count
                moves.append((arc, copy, reached))
                pieces.append(piece)
    arcs, sources, targets = np.array(moves).T.copy()
    split = arrange(sources, targets, 0, end)
    return split._replace(arcs=arcs[split.arcs]), [pieces[move] for move in split.arcs]


@lru_cache(2**16)
def _choices(word: str, place: Place) -> list[tuple[str, Place]]:
    """Each piece that a word can have at a place, and the place after it.

    Tokenisers merge a run of punctuation, so the run is one piece, on the arc of its last word.
    Punctuation guesses whether more will follow, and a wrong guess leads nowhere.
    """
    if not word:
        return [("", place)]
    joint, text, after = _written(word, place)
    is_punctuation = not any(map(str.isalnum, text))
    if place.run is not None and bool(place.run) != (is_punctuation and joint == ATTACHED):
        return []
    piece = (place.run or joint) + text
    if is_punctuation and len(piece) <= MAX_PUNCTUATION_RUN:
        return [(piece, after._replace(run="")), ("", after._replace(run=piece))]
    return [(piece, after)]


@lru_cache(2**16)
def _written(word: str, place: Place) -> tuple[str, str, Place]:
    """How a word joins what comes before, its text, and the place after it."""
    text = re.sub("|".join(MOSES_ESCAPES), lambda escape: MOSES_ESCAPES[escape[0]], word)
    is_quote = text in QUOTES
    left = place.quoted if is_quote else LEANS_LEFT.fullmatch(text)
    right = not place.quoted if is_quote else LEANS_RIGHT.fullmatch(text)
    joint = ATTACHED if left and place.joint == SPACED else place.joint
    after = Place(ATTACHED if right else SPACED, place.quoted != is_quote)
    return joint, "-" if text == "@-@" else text, after
