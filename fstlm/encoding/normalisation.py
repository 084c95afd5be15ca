"""Text normalisation: a Pynini grammar turns each word into the tokens that an encoding spells.

The grammar rewrites UTF-8 bytes, and any character that its tables do not list passes unchanged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path

import pynini
from pynini.lib import byte, utf8

from fstlm.errors import InputError
from fstlm.files import read_lines
from fstlm.lattice.words import normal_form

# Each normalisation's rules, in the order in which they apply.
RULES = {
    "none": (),
    "fold": ("case", "digits"),
    "thesis": ("case", "ascii", "digits", "numbers", "punctuation"),
}
# The rules that read a table, RULE.tsv, and the number of columns in each table.
TABLE_COLUMNS = {"case": 2, "ascii": 2, "digits": 2, "punctuation": 1}
WORDS_PER_COMPOSITION = 2000
ANY_TEXT = pynini.closure(byte.BYTE).optimize()

Table = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Normaliser:
    """A normalisation and its tables, of which an encoding stores its own copy.

    Attributes:
        name: a key of `RULES`.
        tables: the rows of each rule's table, by rule name.
    """

    name: str
    tables: Mapping[str, Table]

    @classmethod
    def load(cls, name: str, folder: Path | None = None) -> "Normaliser":
        """Read a normalisation's tables from `folder`, by default the package's `grammars/`."""
        if name not in RULES:
            raise InputError(f"no normalisation is called {name!r}; choose {', '.join(RULES)}")
        folder = folder or Path(str(resources.files("fstlm.grammars")))
        tables = {
            rule: _read_table(folder / f"{rule}.tsv", TABLE_COLUMNS[rule])
            for rule in RULES[name]
            if rule in TABLE_COLUMNS
        }
        return cls(name, tables)

    def files(self) -> dict[str, Table]:
        """Return the rows of each table, by file name."""
        return {f"{rule}.tsv": table for rule, table in self.tables.items()}

    @cached_property
    def grammar(self) -> pynini.Fst:
        """The transducer from any text to its normal form, with spaces between tokens."""
        grammar = ANY_TEXT
        for rule in RULES[self.name]:
            grammar @= self._compile_rule(rule)
        return grammar.arcsort("ilabel")

    def _compile_rule(self, rule: str) -> pynini.Fst:
        """Return the transducer that applies one rule throughout a text."""
        if rule == "numbers":
            return _collapse_numbers()
        rows = self.tables[rule]
        if rule == "punctuation":
            rows = [(mark, f" {mark} ") for (mark,) in rows]
        return _replace_characters(rows)

    def tokens(self, words: Sequence[str]) -> list[list[str]]:
        """Return each word's normalised tokens. One call for many words is far faster than many."""
        return [text.split() for text in self.rewrite(words)]

    def rewrite(self, words: Sequence[str]) -> list[str]:
        """Return each word's normalised text, in NFC, before it is split into tokens."""
        lines = [normal_form(word).replace("\n", " ") for word in words]
        normalised: list[str] = []
        for first in range(0, len(lines), WORDS_PER_COMPOSITION):
            batch = lines[first : first + WORDS_PER_COMPOSITION]
            text = pynini.accep(pynini.escape("\n".join(batch)))
            output = pynini.shortestpath(text @ self.grammar).string()
            normalised += output.split("\n")
        return [normal_form(line) for line in normalised]


def _collapse_numbers() -> pynini.Fst:
    """Return a transducer that shortens a number, whose digits are already all 0, to a single 0.

    It deletes each digit that follows a digit, along with any point or comma between them.
    """
    further_digit = pynini.union(".", ",").ques + "0"
    return pynini.cdrewrite(pynini.cross(further_digit, ""), "0", "", ANY_TEXT)


def _replace_characters(pairs: Table) -> pynini.Fst:
    """Return a transducer that applies (character, replacement) pairs and copies all else."""
    escaped = [(pynini.escape(character), pynini.escape(text)) for character, text in pairs]
    replacements = pynini.string_map(escaped)
    replaced = pynini.string_map([character for character, _ in escaped]).optimize()
    one_character = pynini.union(replacements, utf8.VALID_UTF8_CHAR - replaced).optimize()
    return one_character.closure().optimize()


def _read_table(path: Path, columns: int) -> Table:
    """Read a table whose first column is one character, skipping blank lines and comments."""
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        row = normal_form(line).split()
        if not row:
            continue
        if row[0] == "#" and len(row) > columns:  # a shorter line is a rule for `#` itself
            continue
        if len(row) != columns or len(row[0]) != 1:
            expected = "one character" if columns == 1 else "one character and what it becomes"
            raise InputError(f"{path}: line {number}: expected {expected}, not {line!r}")
        rows.append(row)
    return rows
