"""The names of units, and what every encoding must be able to do."""

import re
from collections.abc import Sequence
from typing import Protocol

START, END, UNKNOWN = range(3)
SPECIAL_UNITS = ("<s>", "</s>", "<unk>")
UNKNOWN_NAME = SPECIAL_UNITS[UNKNOWN]
END_OF_WORD = "</w>"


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


class Speller(Protocol):
    """Turns normalised tokens into units."""

    def spell(self, token: str) -> Sequence[str]:
        """The names of a token's units. A name that the encoding lacks becomes `<unk>`."""

    def rows(self) -> Sequence[Sequence[str]]:
        """What was learned, as the rows of a table."""
