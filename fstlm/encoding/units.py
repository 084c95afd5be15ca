"""The names of units, and the Speller protocol that every kind of encoding implements."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Protocol

# The IDs and names of the first three units of every encoding.
START, END, UNKNOWN = range(3)
SPECIAL_UNITS = ("<s>", "</s>", "<unk>")
UNKNOWN_NAME = SPECIAL_UNITS[UNKNOWN]

END_OF_WORD = "</w>"
MAX_VARIANTS = 16  # the most spellings that one word can have


def escape(text: str) -> str:
    """Return the name of the unit that stands for `text`, with `<` and backslashes escaped.

    Only fstlm's own units, such as `</w>`, have a bare `<`, so no word can be mistaken for one.
    """
    return text.replace("\\", "\\\\").replace("<", "\\<")


def unescape(unit: str) -> str:
    """Return the text that a unit stands for: the inverse of `escape`. Any `</w>` is kept."""
    return re.sub(r"\\(.)", r"\1", unit)


def count_characters(unit: str) -> int:
    """Count the characters of text in a unit. Markers such as `</w>` are not counted."""
    parts = re.findall(r"\\.|<[^>]*>|.", unit)  # an escaped character, a marker or a character
    return sum(not part.startswith("<") for part in parts)


def valid_unit_names(names: Iterable[str]) -> list[str]:
    """Return the names in order, without duplicates or those that could not occur in a spelling.

    A valid name is in NFC, is not empty, has no white space and is not a special unit's.
    """
    return [
        name
        for name in dict.fromkeys(names)
        if name.split() == [name]
        and name not in SPECIAL_UNITS
        and unicodedata.is_normalized("NFC", name)
    ]


class Speller(Protocol):
    """The part of an encoding that turns normalised tokens into units."""

    def spell(self, token: str) -> Sequence[str]:
        """Return the names of a token's units. A name that the encoding lacks becomes `<unk>`."""

    def rows(self) -> Sequence[Sequence[str]]:
        """Return what was learned, as the rows of the encoding's `spelling.tsv`."""

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Return the names of all units, given the tokens of the training text."""


class VariantSpeller(ABC):
    """A speller that can give a token several spellings, like pronunciation variants."""

    @abstractmethod
    def variants(self, token: str) -> Sequence[Sequence[str]]:
        """Return a token's spellings. There is at least one, and the usual one is first."""

    def spell(self, token: str) -> Sequence[str]:
        """Return a token's usual spelling."""
        return self.variants(token)[0]
