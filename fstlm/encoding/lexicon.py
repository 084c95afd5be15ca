"""Encodings from a list of spellings, in which a token may have several."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Self

from fstlm.encoding.g2p import G2PModel
from fstlm.encoding.units import END_OF_WORD, UNKNOWN_NAME, Variants, usable


class Lexicon(Variants):
    """A user's own table. Any other token is `<unk>`."""

    def __init__(self, spellings: dict[str, list[tuple[str, ...]]]) -> None:
        self.spellings = spellings

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> Self:
        spellings: dict[str, list[tuple[str, ...]]] = {}
        for row in dict.fromkeys(map(tuple, rows)):
            spellings.setdefault(row[0], []).append(row[1:])
        return cls(spellings)

    def rows(self) -> list[Sequence[str]]:
        return [(token, *units) for token, own in self.spellings.items() for units in own]

    def variants(self, token: str) -> Sequence[Sequence[str]]:
        return self.spellings.get(token, [(UNKNOWN_NAME,)])

    def units(self, tokens: Iterable[str]) -> list[str]:
        return usable(chain.from_iterable(chain.from_iterable(self.spellings.values())))


class Phonemes(Lexicon):
    """Pronunciations, each closed by `</w>`. That of any other token is guessed."""

    @cached_property
    def _guesser(self) -> G2PModel:
        return G2PModel([(token, phones) for token, *phones in self.rows()])

    def variants(self, token: str) -> Sequence[Sequence[str]]:
        known = self.spellings.get(token) or [self._guesser.guess(token)]
        return [(*phones, END_OF_WORD) if phones else (UNKNOWN_NAME,) for phones in known]

    def units(self, tokens: Iterable[str]) -> list[str]:
        return usable([END_OF_WORD, *super().units(tokens)])
