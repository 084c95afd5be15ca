"""Detokenisation of sentences and lattices, for pretrained models that read running text.

In running text, punctuation is attached and spaces matter. How a word joins the text before it
depends on a `Spacing`, the state of a small automaton. A lattice is therefore split until each of
its states has a single Spacing, and each arc then has one *piece* of text to tokenise.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fstlm.lattice.lattice import Lattice
from fstlm.lattice.order import Subgraph, trim_and_sort
from fstlm.lattice.words import normal_form

# A piece begins with one of these joiners, which says how it joins the text before it.
FIRST = ""  # it starts the sentence
SPACED = " "
ATTACHED = "\n"  # no space; this joiner is not part of the text

MAX_PUNCTUATION_RUN = 5  # a piece of punctuation longer than this, with its joiner, is not extended

ATTACHES_LEFT = re.compile(r"[.,!?;:%)\]}…]+|['’](?:s|t|m|d|re|ve|ll)?|n['’]t|@-@", re.IGNORECASE)
ATTACHES_RIGHT = re.compile(r"[(\[{¿¡$£]|@-@")
QUOTES = frozenset('"“”„«»')
MOSES_HYPHEN = "@-@"
MOSES_ESCAPES = {
    "&apos;": "'",
    "&quot;": '"',
    "&lt;": "<",
    "&gt;": ">",
    "&amp;": "&",
    "&#91;": "[",
    "&#93;": "]",
    "&#124;": "|",
}


class Spacing(NamedTuple):
    """The detokeniser's state between two words.

    Attributes:
        joiner: the next word's joiner, unless that word attaches to the left.
        in_quotes: whether a quotation is open.
        pending: None unless the last word was punctuation. It is then the piece so far if more
            punctuation must be attached next, or the empty string if none may be.
    """

    joiner: str = FIRST
    in_quotes: bool = False
    pending: str | None = None


def running_text(words: Sequence[str]) -> str:
    """Detokenise a sentence: attach its punctuation and undo Moses's escapes."""
    parts = []
    spacing = Spacing()
    for word in words:
        joiner, text, spacing = _detokenise_word(word, spacing)
        parts.append(text if joiner == ATTACHED else joiner + text)
    return "".join(parts)


def is_upper_case(words: Iterable[str]) -> bool:
    """Return whether at least two thirds of the letters are capitals, ignoring `<unk>` and such."""
    text = "".join(word for word in words if not word.startswith(("<", "[", "&")))
    capitals = sum(map(str.isupper, text))
    letters = sum(map(str.isalpha, text))
    return 3 * capitals >= 2 * letters


def split_by_spacing(lattice: Lattice) -> tuple[Subgraph, list[str]]:
    """Split each state of an acyclic lattice into a copy for each `Spacing` that it can have.

    Returns:
        The split lattice, and the piece of text on each of its arcs.
    """
    words, word_ids = lattice.vocabulary
    start = 0
    end = 1  # the end state is not split
    state_count = 2
    copies: list[dict[Spacing, int]] = [{} for _ in range(lattice.end + 1)]  # by original state
    copies[0][Spacing()] = start
    new_arcs = []  # (original arc, new source, new target)
    pieces = []
    for arc, (source, target) in enumerate(np.c_[lattice.source, lattice.target].tolist()):
        for spacing, new_source in copies[source].items():
            for piece, next_spacing in _possible_pieces(words[word_ids[arc]], spacing):
                if target == lattice.end:
                    if next_spacing.pending:  # the punctuation that it waits for never comes
                        continue
                    new_target = end
                else:
                    new_target = copies[target].setdefault(next_spacing, state_count)
                    if new_target == state_count:
                        state_count += 1
                new_arcs.append((arc, new_source, new_target))
                pieces.append(piece)
    arcs, sources, targets = np.array(new_arcs).T.copy()
    trimmed = trim_and_sort(sources, targets, start, end)
    kept_pieces = [pieces[new_arc] for new_arc in trimmed.arcs]
    return trimmed._replace(arcs=arcs[trimmed.arcs]), kept_pieces


@lru_cache(2**16)
def _possible_pieces(word: str, spacing: Spacing) -> list[tuple[str, Spacing]]:
    """Return each piece that a word can have in a given state, with the state that follows.

    Tokenisers merge a run of punctuation, so the run must be one piece, on the arc of its last
    word. Punctuation therefore has two alternatives: it ends the run, or it waits for more. The
    wrong alternative has no continuation, and is trimmed from the lattice.
    """
    if not word:
        return [("", spacing)]
    joiner, text, next_spacing = _detokenise_word(word, spacing)
    is_punctuation = not any(map(str.isalnum, text))
    if spacing.pending is not None:
        must_extend_run = bool(spacing.pending)
        extends_run = is_punctuation and joiner == ATTACHED
        if extends_run != must_extend_run:
            return []
    piece = (spacing.pending or joiner) + text
    if is_punctuation and len(piece) <= MAX_PUNCTUATION_RUN:
        ends_run = (piece, next_spacing._replace(pending=""))
        waits_for_more = ("", next_spacing._replace(pending=piece))
        return [ends_run, waits_for_more]
    return [(piece, next_spacing)]


@lru_cache(2**16)
def _detokenise_word(word: str, spacing: Spacing) -> tuple[str, str, Spacing]:
    """Return a word's joiner, its unescaped text, and the state after it."""
    text = re.sub("|".join(MOSES_ESCAPES), lambda escape: MOSES_ESCAPES[escape[0]], word)
    text = normal_form(text)
    in_quotes = spacing.in_quotes
    if text in QUOTES:
        attaches_left = in_quotes  # a closing quote
        attaches_right = not in_quotes
        in_quotes = not in_quotes
    else:
        attaches_left = bool(ATTACHES_LEFT.fullmatch(text))
        attaches_right = bool(ATTACHES_RIGHT.fullmatch(text))
    if text == MOSES_HYPHEN:
        text = "-"
    joiner = ATTACHED if attaches_left and spacing.joiner == SPACED else spacing.joiner
    next_joiner = ATTACHED if attaches_right else SPACED
    return joiner, text, Spacing(next_joiner, in_quotes)
