"""Reading files with a word at the start of each line: lexicons, unit tables and word vectors."""

import re
from collections.abc import Collection, Iterator
from itertools import takewhile

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike, decode_lines, reading
from fstlm.lattice.arrays import Floats
from fstlm.lattice.symbols import EPSILON, NON_WORDS
from fstlm.lattice.words import normal_form, split_fields
from fstlm.stream import Stream

UNSIGNED_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
VARIANT_SUFFIX = re.compile(r"(?<=.)\(\d+\)$")  # as in CMUdict's `READ(2)`
MAX_VECTOR_VALUE = 1e100

RowsByLine = dict[int, list[str]]  # the fields of each line, by its number


def read_unit_table(path: PathLike) -> list[list[str]]:
    """Read a table of words' units. Return a row for each line: the word, then its units."""
    with reading(path) as stream:
        return _to_entries(_read_rows(stream), "units")


def read_pronunciations(path: PathLike) -> list[list[str]]:
    """Read a CMUdict or Kaldi lexicon. Return a row for each entry: the word, then its phones.

    Comments, the `(2)` of a variant, HTK's `[output]` symbols, columns of probabilities and
    disambiguation symbols such as `#1` are dropped.
    """
    with reading(path) as stream:
        rows = {}
        for line_number, (word, *fields) in _read_rows(stream).items():
            if word == "#" or word.startswith(";;;"):
                continue
            phones = list(takewhile(lambda field: field[0] != "#", fields))
            if len(phones) > 1 and _is_bracketed(phones[0]) and not _is_bracketed(phones[1]):
                del phones[0]
            rows[line_number] = [VARIANT_SUFFIX.sub("", word), *phones]
        _remove_probabilities(rows)
        return _to_entries(rows, "phones")


def read_vectors(path: PathLike) -> Iterator[tuple[str, Floats]]:
    """Yield each word and its vector from a file in word2vec's text format.

    As in GloVe's files, the header line may be absent and a word may contain spaces.
    """
    dimension = 0  # set by the first vector
    with reading(path) as stream:
        for line_number, line in enumerate(decode_lines(stream), 1):
            fields = re.split("[ \t]+", line)
            is_header = not dimension and len(fields) == 2 and all(map(str.isdigit, fields))
            if not line or is_header:
                continue
            dimension = dimension or max(len(fields) - 1, 1)
            try:
                vector = np.array(fields[1:][-dimension:], float)
            except ValueError as error:
                raise InputError(
                    f"line {line_number}: not a word and its vector: {error}"
                ) from None
            word_fields = fields[:-dimension]
            # A word with spaces that ends in a number is really a vector that is too long.
            too_long = len(word_fields) > 1 and UNSIGNED_NUMBER.fullmatch(
                word_fields[-1].lstrip("-")
            )
            if too_long or len(vector) != dimension or not np.abs(vector).max() < MAX_VECTOR_VALUE:
                raise InputError(
                    f"line {line_number}: expected a word and {dimension} finite numbers"
                )
            yield " ".join(word_fields), vector


def _read_rows(stream: Stream) -> RowsByLine:
    """Split each line that is not blank into its fields, in normal form.

    A no-break space separates fields, except within the word: there, only if a unit follows it.
    """
    lines = {}
    for line_number, line in enumerate(decode_lines(stream), 1):
        if "\r" in line:
            raise InputError(
                f"line {line_number}: has a carriage return; lines must end in a newline"
            )
        if line.strip():
            lines[line_number] = normal_form(line).strip()
    rows = {line_number: line.split() for line_number, line in lines.items()}

    words = {line_number: split_fields(line)[0] for line_number, line in lines.items()}
    spaced_words = {number: word for number, word in words.items() if word != rows[number][0]}
    if spaced_words:
        units = {
            unit for number, line in lines.items() for unit in line[len(words[number]) :].split()
        }
        for line_number, word in spaced_words.items():
            pieces = word.split()
            later_fields = rows[line_number][len(pieces) :]
            if later_fields and not units.issuperset(pieces[1:]):
                rows[line_number] = [word, *later_fields]
    return rows


def _remove_probabilities(rows: RowsByLine) -> None:
    """Delete, in place, any columns of probabilities after the words, as in `lexiconp.txt`."""
    first_column = {row[1] for row in rows.values() if len(row) > 1}
    if all(map(str.isdigit, first_column)) and not first_column <= {"0", "1"}:
        return  # these are phones: only later columns, Kaldi's silence corrections, can exceed 1
    while _has_probabilities(rows.values()):
        for line_number, row in rows.items():
            if len(row) < 2 or not UNSIGNED_NUMBER.fullmatch(row[1]):
                raise InputError(f"line {line_number}: lacks the probability that other lines have")
            del row[1]


def _has_probabilities(rows: Collection[list[str]]) -> bool:
    """Return whether the second column holds probabilities.

    A phone may be an integer. So a column of integers counts only if the last phones are not all
    numbers, or if it has 1 for each of several words.
    """
    if any(len(row) > 1 and _is_fraction(row[1]) for row in rows):
        return True
    if not rows or not all(len(row) > 2 and row[1].isdigit() for row in rows):
        return False
    phones_are_numbers = all(row[-1].isdigit() for row in rows)
    return not phones_are_numbers or (len(rows) > 1 and all(row[1] == "1" for row in rows))


def _is_bracketed(field: str) -> bool:
    return field.startswith("[") and field.endswith("]")


def _is_fraction(field: str) -> bool:
    return not field.isdigit() and bool(UNSIGNED_NUMBER.fullmatch(field))


def _to_entries(rows: RowsByLine, noun: str) -> list[list[str]]:
    """Check rows of a word and its units, and drop epsilons. Messages call the units `noun`."""
    entries = []
    for line_number, (word, *units) in rows.items():
        if not units:
            raise InputError(f"line {line_number}: the word {word!r} has no {noun}")
        reserved = {"<s>", "</s>"}.intersection(units)
        if reserved and word not in NON_WORDS:
            raise InputError(
                f"line {line_number}: {min(reserved)} is reserved, and cannot be a unit"
            )
        entries.append([word, *(unit for unit in units if unit != EPSILON)])
    if not entries:
        raise InputError("lists no words")
    return entries
