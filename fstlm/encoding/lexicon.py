"""The `table` and `phonemes` encodings, whose lexicon may list several spellings of a token."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Self

from fstlm.encoding.g2p import G2PModel
from fstlm.encoding.units import END_OF_WORD, UNKNOWN_NAME, VariantSpeller, valid_unit_names


class Lexicon(VariantSpeller):
    """A speller that looks tokens up in a user's own table. An OOV token is `<unk>`."""

    def __init__(self, spellings: dict[str, list[tuple[str, ...]]]) -> None:
        self.spellings = spellings

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> Self:
        """Load rows of a token followed by its units. A repeated row is ignored."""
        spellings: dict[str, list[tuple[str, ...]]] = {}
        for row in dict.fromkeys(map(tuple, rows)):
            spellings.setdefault(row[0], []).append(row[1:])
        return cls(spellings)

    def rows(self) -> list[Sequence[str]]:
        """Return a row for each spelling: the token followed by its units."""
        return [(token, *units) for token, variants in self.spellings.items() for units in variants]

    def variants(self, token: str) -> Sequence[Sequence[str]]:
        """Return a token's spellings, in the table's order."""
        return self.spellings.get(token, [(UNKNOWN_NAME,)])

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Return the units in the table, in order of first use."""
        all_spellings = chain.from_iterable(self.spellings.values())
        return valid_unit_names(chain.from_iterable(all_spellings))


class Phonemes(Lexicon):
    """A speller that gives a token's phones and then `</w>`, using G2P for an OOV token."""

    @cached_property
    def _g2p(self) -> G2PModel:
        """The G2P model, which is trained on the lexicon when the first OOV token is seen."""
        return G2PModel([(token, phones) for token, *phones in self.rows()])

    def variants(self, token: str) -> Sequence[Sequence[str]]:
        """Return a token's pronunciations, or `<unk>` if G2P finds none."""
        pronunciations = self.spellings.get(token) or [self._g2p.guess(token)]
        return [(*phones, END_OF_WORD) if phones else (UNKNOWN_NAME,) for phones in pronunciations]

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Return `</w>` and the lexicon's phones."""
        return valid_unit_names([END_OF_WORD, *super().units(tokens)])
