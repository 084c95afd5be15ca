"""Tokenised text, read as sentences of words."""

import unicodedata
from collections.abc import Iterator

from fstlm.files import Paths, as_list, read_lines
from fstlm.lattice.symbols import NON_WORDS


def split_words(sentence: str) -> list[str]:
    """Split a sentence at white space into NFC-normalised words, dropping markers such as `<s>`."""
    words = unicodedata.normalize("NFC", sentence).split()
    return [word for word in words if word not in NON_WORDS]


def read_sentences(texts: Paths) -> Iterator[list[str]]:
    """Yield the words of each line of one or more text files."""
    for path in as_list(texts):
        yield from map(split_words, read_lines(path))
