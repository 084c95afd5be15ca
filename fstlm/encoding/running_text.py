"""Detokenisation of sentences and lattices, for pretrained models that read running text.

Subword pieces are joined into words, and words into *chunks*: the stretches of text from one space
to the next, such as `("Paris"),`. A tokeniser merges characters within a chunk, but not across two.
A chunk starts with its space, unless it starts the sentence.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fstlm.encoding.external import SENTENCEPIECE_SPACE
from fstlm.encoding.spacing import MAY_ATTACH, MAY_ATTACH_NEXT, Previous, Spacing, space_word
from fstlm.lattice.lattice import Lattice

SENTENCEPIECE_BYTES = re.compile("(?:<0x[0-9A-F]{2}>)+")
# A piece between its marks, which are those of WordPiece (##), OpenNMT (￭) and subword-nmt (@@).
MARKED_PIECE = re.compile(r"(##(?=\w)|￭)?(.+?)(@@|￭)?", re.DOTALL)

# Text with no spaces has a chunk for every path, so a lattice's chunks are cut at these limits.
MAX_CHUNKS_AT_STATE = 64
MAX_CHUNK_LENGTH = 200
CUT = "\U0010fffd"  # starts the rest of a cut chunk: a private-use character, which never merges

Chunks = tuple[str, ...]


class OpenText(NamedTuple):
    """The end of the text so far, which the next symbol may extend.

    Attributes:
        spacing: the state before `word`.
        chunk: the last chunk, without `word`.
        word: the pieces of the last word, joined.
        needs_piece: whether the last piece is marked as joining the next.
        is_cut_word: whether `word` continues one whose start is in a finished chunk.
    """

    spacing: Spacing = Spacing()
    chunk: str = ""
    word: str = ""
    needs_piece: bool = False
    is_cut_word: bool = False


class Detokeniser(NamedTuple):
    """An automaton that reads words or pieces. A step returns finished chunks and the next state.

    Attributes:
        language: an ISO 639-1 code, if the language is known.
        is_sentencepiece: whether the symbols are SentencePiece's, which mark where words start.
    """

    language: str | None
    is_sentencepiece: bool

    @classmethod
    def for_symbols(cls, symbols: Iterable[str], language: str | None) -> "Detokeniser":
        """Return the detokeniser for the symbols of a sentence or lattice."""
        return cls(language, any(SENTENCEPIECE_SPACE in symbol for symbol in symbols))

    def read(self, state: OpenText, symbol: str) -> tuple[Chunks, OpenText]:
        """Add a word or piece to the text. The empty symbol adds nothing."""
        if not symbol:
            return (), state
        joins_previous, texts, joins_next = _parse_symbol(symbol, self.is_sentencepiece)
        finished: Chunks = ()
        for number, text in enumerate(texts):
            if number or not (joins_previous or state.needs_piece):
                chunks, state = self.end_word(state, next_may_attach=bool(MAY_ATTACH.match(text)))
                finished += chunks
            state = state._replace(word=state.word + text, needs_piece=joins_next)
        return finished, state

    def end_word(self, state: OpenText, next_may_attach: bool) -> tuple[Chunks, OpenText]:
        """Move the last word into its chunk, and finish the chunk if nothing can attach to it."""
        spacing, chunk, word, _, is_cut_word = state
        finished: Chunks = ()
        if word:
            if self.is_sentencepiece:
                word = SENTENCEPIECE_BYTES.sub(_decode_bytes, word)
            attaches, text, spacing = space_word(word, spacing, self.language)
            if state.spacing.previous is Previous.NOTHING:
                chunk = text
            elif attaches or is_cut_word:
                chunk = (chunk or CUT) + text
            else:
                finished = (chunk,) if chunk else ()
                chunk = " " + text
        if chunk and not next_may_attach and spacing.previous not in MAY_ATTACH_NEXT:
            return (*finished, chunk), OpenText(spacing)
        return finished, OpenText(spacing, chunk)

    def finish(self, state: OpenText) -> tuple[Chunks, OpenText]:
        """Finish the open chunk, as at the end of a sentence. What attaches later follows a cut."""
        finished, state = self.end_word(state, next_may_attach=True)
        if state.chunk:
            finished += (state.chunk,)
        return finished, OpenText(state.spacing)


class TextArc(NamedTuple):
    """A copy of a lattice's arc, with the chunks that are finished on it."""

    original_arc: int
    target: int
    chunks: Chunks


class TextState(NamedTuple):
    """A copy of a lattice's state, with its unfinished text as chunks, and the arcs leaving it."""

    open_chunks: Chunks
    arcs: list[TextArc]


def running_text(words: Sequence[str], language: str | None = None) -> str:
    """Detokenise a sentence: join its pieces, attach its punctuation and undo Moses's escapes."""
    detokeniser = Detokeniser.for_symbols(words, language)
    chunks: list[str] = []
    state = OpenText()
    for word in words:
        finished, state = detokeniser.read(state, word)
        chunks += finished
    chunks += detokeniser.finish(state)[0]
    return "".join(chunks)


def is_upper_case(words: Iterable[str]) -> bool:
    """Return whether at least two thirds of the letters are capitals, ignoring `<unk>` and such."""
    text = "".join(word for word in words if not word.startswith(("<", "[", "&")))
    capitals = sum(map(str.isupper, text))
    letters = sum(map(str.isalpha, text))
    return 3 * capitals >= 2 * letters


def split_by_open_text(lattice: Lattice, language: str | None) -> list[TextState]:
    """Split each state of an acyclic lattice into a copy for each `OpenText` that it can have.

    Returns:
        The copies in topological order, from the start to the end. The end has one copy.
    """
    symbols, symbol_ids = lattice.vocabulary
    detokeniser = Detokeniser.for_symbols(symbols, language)
    outgoing: list[list[tuple[int, str, int]]] = [[] for _ in range(lattice.end + 1)]
    arcs = np.c_[lattice.source, symbol_ids, lattice.target].tolist()
    for arc, (source, symbol_id, target) in enumerate(arcs):
        outgoing[source].append((arc, symbols[symbol_id], target))
    piece_may_follow, word_may_attach = _look_ahead(outgoing, detokeniser)

    def settle(text: OpenText, state: int, must_cut: bool) -> tuple[Chunks, OpenText]:
        """Finish as much of a text as the arcs after a state allow, so that it has few copies."""
        is_inside_word = text.needs_piece or piece_may_follow[state]
        if must_cut or len(text.chunk) + len(text.word) > MAX_CHUNK_LENGTH:
            finished, rest = detokeniser.finish(text)
            is_cut_word = bool(text.word) and is_inside_word
            return finished, rest._replace(needs_piece=text.needs_piece, is_cut_word=is_cut_word)
        if is_inside_word:
            return (), text
        return detokeniser.end_word(text, word_may_attach[state])

    # For each state, the arcs that reach it: the source's copy, the arc, its chunks and open text.
    incoming: list[list[tuple[TextState, int, Chunks, OpenText]]] = [[] for _ in outgoing]
    copies: list[TextState] = []
    for state, state_arcs in enumerate(outgoing):
        texts = dict.fromkeys(text for *_, text in incoming[state]) if state else [OpenText()]
        if state == lattice.end:
            settled = {text: (detokeniser.finish(text)[0], OpenText()) for text in texts}
        else:
            settled = {text: settle(text, state, must_cut=False) for text in texts}
            if len({rest for _, rest in settled.values()}) > MAX_CHUNKS_AT_STATE:
                settled = {text: settle(text, state, must_cut=True) for text in texts}

        copy_numbers = {}
        for rest in dict.fromkeys(rest for _, rest in settled.values()):
            copy = TextState(detokeniser.finish(rest)[0], [])
            copy_numbers[rest] = len(copies)
            copies.append(copy)
            for arc, symbol, target in state_arcs:
                incoming[target].append((copy, arc, *detokeniser.read(rest, symbol)))
        for source_copy, arc, chunks, text in incoming[state]:
            finished, rest = settled[text]
            source_copy.arcs.append(TextArc(arc, copy_numbers[rest], chunks + finished))
        incoming[state].clear()
    return copies


def _look_ahead(
    outgoing: Sequence[Sequence[tuple[int, str, int]]], detokeniser: Detokeniser
) -> tuple[list[bool], list[bool]]:
    """Return for each state whether the next symbol can continue a word, and whether it can attach.

    Args:
        outgoing: each state's arcs, as their number, symbol and target.
    """
    piece_may_follow = [False] * len(outgoing)
    word_may_attach = [False] * len(outgoing)
    for state in reversed(range(len(outgoing))):
        for _, symbol, target in outgoing[state]:
            if symbol:
                joins_previous, texts, _ = _parse_symbol(symbol, detokeniser.is_sentencepiece)
                piece_may_follow[state] |= joins_previous
                word_may_attach[state] |= bool(MAY_ATTACH.match(texts[0]))
            else:
                piece_may_follow[state] |= piece_may_follow[target]
                word_may_attach[state] |= word_may_attach[target]
    return piece_may_follow, word_may_attach


@lru_cache(2**16)
def _parse_symbol(symbol: str, is_sentencepiece: bool) -> tuple[bool, list[str], bool]:
    """Remove a symbol's subword marks.

    Returns:
        Whether it continues the previous word; its text, split at the word boundaries within it;
        and whether the next symbol must continue it.
    """
    if is_sentencepiece:
        unmarked = symbol.removeprefix(SENTENCEPIECE_SPACE)
        return unmarked == symbol, unmarked.split(SENTENCEPIECE_SPACE), False
    match = MARKED_PIECE.fullmatch(symbol)
    assert match is not None
    left_mark, text, right_mark = match.groups()
    return bool(left_mark), [text], bool(right_mark)


def _decode_bytes(pieces: re.Match[str]) -> str:
    """Return the text of SentencePiece's byte pieces, such as `<0xC3><0xA9>`."""
    digits = pieces[0].replace("<0x", "").replace(">", "")
    return bytes.fromhex(digits).decode(errors="replace")
