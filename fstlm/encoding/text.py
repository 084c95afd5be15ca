"""Text as sentences of words."""

import unicodedata
from collections.abc import Iterator

from fstlm.files import Paths, as_list, read_lines
from fstlm.lattice.symbols import NON_WORDS


def split_words(sentence: str) -> list[str]:
    """The words between white space, with composed accents, less marks such as `<s>`."""
    return [
        word for word in unicodedata.normalize("NFC", sentence).split() if word not in NON_WORDS
    ]


def read_sentences(texts: Paths) -> Iterator[list[str]]:
    """The words of each line of each file."""
    for path in as_list(texts):
        yield from map(split_words, read_lines(path))
