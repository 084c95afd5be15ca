"""Normalisation: a word becomes the tokens that an encoding spells, by a Pynini grammar.

The grammar rewrites UTF-8 bytes, so it passes on any character that its tables do not name.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path

import pynini
from pynini.lib import byte, utf8

from fstlm.errors import InputError
from fstlm.files import read_lines

# Each normalisation's rules, in the order in which they apply, and the table that each reads.
RULES = {
    "none": (),
    "fold": ("case", "digits"),
    "thesis": ("case", "ascii", "digits", "numbers", "punctuation"),
}
COLUMNS = {"case": 2, "ascii": 2, "digits": 2, "punctuation": 1}
WORDS_PER_COMPOSITION = 2000
ANY_TEXT = pynini.closure(byte.BYTE).optimize()

Table = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Normaliser:
    """A named normalisation with its tables, which an encoding keeps a copy of."""

    name: str
    tables: Mapping[str, Table]

    @classmethod
    def load(cls, name: str, folder: Path | None = None) -> "Normaliser":
        """Read a normalisation's tables from `folder`, by default from `grammars/`."""
        if name not in RULES:
            raise InputError(f"no normalisation is called {name!r}; choose {', '.join(RULES)}")
        folder = folder or Path(str(resources.files("fstlm.grammars")))
        rules = [rule for rule in RULES[name] if rule in COLUMNS]
        return cls(name, {r: _read_table(folder / f"{r}.tsv", COLUMNS[r]) for r in rules})

    def files(self) -> dict[str, Table]:
        """The tables, by file name."""
        return {f"{rule}.tsv": table for rule, table in self.tables.items()}

    @cached_property
    def grammar(self) -> pynini.Fst:
        """The transducer from any text to its normal form, with spaces between tokens."""
        grammar = ANY_TEXT
        for rule in RULES[self.name]:
            grammar @= self._rewrite(rule)
        return grammar.arcsort("ilabel")

    def _rewrite(self, rule: str) -> pynini.Fst:
        if rule == "numbers":  # a digit after a digit goes, with any point or comma between them
            further_digit = pynini.union(".", ",").ques + "0"
            return pynini.cdrewrite(pynini.cross(further_digit, ""), "0", "", ANY_TEXT)
        rows = self.tables[rule]
        pairs = [(mark, f" {mark} ") for (mark,) in rows] if rule == "punctuation" else rows
        change = pynini.string_map([tuple(map(pynini.escape, pair)) for pair in pairs])
        named = pynini.string_map([pynini.escape(row[0]) for row in rows]).optimize()
        return pynini.union(change, utf8.VALID_UTF8_CHAR - named).optimize().closure().optimize()

    def tokens(self, words: Sequence[str]) -> list[list[str]]:
        """Each word's tokens. Many words at once cost far less than each alone."""
        lines = [" ".join(word.split()) for word in words]
        normal: list[str] = []
        for first in range(0, len(lines), WORDS_PER_COMPOSITION):
            chunk = lines[first : first + WORDS_PER_COMPOSITION]
            text = pynini.accep(pynini.escape("\n".join(chunk)))
            normal += pynini.shortestpath(text @ self.grammar).string().split("\n")
        return [unicodedata.normalize("NFC", line).split() for line in normal]


def _read_table(path: Path, columns: int) -> Table:
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        row = line.split()
        if not row or (row[0] == "#" and len(row) > columns):
            continue
        if len(row) != columns or len(row[0]) != 1:
            expected = "one character" + " and what it becomes" * (columns - 1)
            raise InputError(f"{path}: line {number}: expected {expected}, not {line!r}")
        rows.append(row)
    return rows
