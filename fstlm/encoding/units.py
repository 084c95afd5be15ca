"""The names of units, and what every encoding must be able to do."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Protocol

START, END, UNKNOWN = range(3)
SPECIAL_UNITS = ("<s>", "</s>", "<unk>")
UNKNOWN_NAME = SPECIAL_UNITS[UNKNOWN]
END_OF_WORD = "</w>"
MAX_VARIANTS = 16  # spellings of one word


def literal(text: str) -> str:
    """The name of the unit that stands for `text`.

    Only fstlm's own units have a bare `<`, so no word can be mistaken for one of them.
    """
    return text.replace("\\", "\\\\").replace("<", "\\<")


def text_of(unit: str) -> str:
    """The text that a unit stands for, with any `</w>`."""
    return re.sub(r"\\(.)", r"\1", unit)


def characters_in(unit: str) -> int:
    """How many characters of a token a unit stands for."""
    return sum(not piece.startswith("<") for piece in re.findall(r"\\.|<[^>]*>|.", unit))


def usable(names: Iterable[str]) -> list[str]:
    """Each once, without those that no word can be spelled with."""
    return [
        name
        for name in dict.fromkeys(names)
        if name.split() == [name]
        and name not in SPECIAL_UNITS
        and unicodedata.is_normalized("NFC", name)
    ]


class Speller(Protocol):
    """Turns normalised tokens into units."""

    def spell(self, token: str) -> Sequence[str]:
        """The names of a token's units. A name that the encoding lacks becomes `<unk>`."""

    def rows(self) -> Sequence[Sequence[str]]:
        """What was learned, as the rows of a table."""

    def units(self, tokens: Iterable[str]) -> list[str]:
        """The names of its units, given the tokens that it was learned from."""


class Variants(ABC):
    """A speller with which a token can have several spellings."""

    @abstractmethod
    def variants(self, token: str) -> Sequence[Sequence[str]]:
        """At least one, the usual one first."""

    def spell(self, token: str) -> Sequence[str]:
        return self.variants(token)[0]
