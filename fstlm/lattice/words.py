"""How text is split into words, and how words are compared.

A lattice's words and key keep the bytes that they came with. They are compared in normal form.
"""

import re
import unicodedata
from collections.abc import Container

FIELD = re.compile(r"\S+", re.ASCII)


def normal_form(text: str) -> str:
    """Return text in Unicode's NFC, in which composed and decomposed accents are the same."""
    return unicodedata.normalize("NFC", text)


def split_fields(text: str) -> list[str]:
    """Split text only at ASCII white space, as Kaldi, Moses, OpenFst and KenLM do."""
    return FIELD.findall(text)


def split_text(text: str, vocabulary: Container[str] = ()) -> list[str]:
    """Split text at any white space into words in normal form, but keep listed words as listed.

    So a no-break space separates two words, except within a word that `vocabulary` has.
    """
    if not vocabulary or text.isascii():
        return normal_form(text).split()
    words = []
    for field in split_fields(text):
        word = field if field in vocabulary else normal_form(field)
        words += [word] if word in vocabulary else word.split()
    return words
