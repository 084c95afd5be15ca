"""Reading ARPA files, which list a back-off model's n-grams with their log10 probabilities."""

import codecs
import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fstlm.errors import InputError
from fstlm.formats.columns import quote_field
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.symbols import parse_units_table_name
from fstlm.ngram.fields import Fields
from fstlm.ngram.trie import Section, Trie, TrieBuilder
from fstlm.ngram.vocabulary import UNKNOWN_WORDS, UNLISTED, Vocabulary, to_bytes, to_text
from fstlm.stream import MAX_LINE_BYTES, Stream

log = logging.getLogger(__name__)

BLOCK_BYTES = 2**19  # so that a block's arrays stay in the CPU's cache
LINE_BYTES = 2**12  # what is looked at first when one line is wanted
MAX_ORDER = 64
MAX_LOG = 100  # no probability or back-off weight has so high a logarithm
UNKNOWN_LOG_PROB = -100.0  # of `<unk>` in a model that does not list it, as in KenLM

# Files that are easily taken for ARPA, by how they start: what each is, and what to do.
IRSTLM_ADVICE = "convert it to ARPA with IRSTLM's `compile-lm --text=yes`"
OTHER_FORMATS = {
    rb"(#[^\n]*\s+)*iARPA\s": (
        f"IRSTLM's iARPA form, whose numbers are not yet probabilities; {IRSTLM_ADVICE}"
    ),
    rb"qARPA\s|Q?blmt": f"a quantised or binary IRSTLM model; {IRSTLM_ADVICE}",
    rb"SRILM_BINARY": "a binary SRILM model; convert it to ARPA with `ngram -lm LM -write-lm OUT`",
    rb"Trie Language Model|.{4}Darpa Trigram LM": (
        "a binary CMU Sphinx model; convert it to ARPA with `pocketsphinx_lm_convert`"
    ),
    rb"\xff\xfe|\xfe\xff": "UTF-16 text; save it as UTF-8",
}


class _Entries(NamedTuple):
    """A block of the lines of one section, whose words are not yet looked up."""

    words: Fields  # the words of each entry in turn
    log_probs: Floats
    back_offs: Floats
    line_numbers: Ints


def read_arpa(stream: Stream, name: str) -> tuple[Vocabulary, Trie, list[int]]:
    """Read an ARPA file.

    Args:
        stream: the file's bytes.
        name: its name, for warnings about faults that do not stop it being read.

    Returns:
        Its words in the order of the unigrams, its tables, and the number of n-grams of each order.

    Raises:
        InputError: if it is not an ARPA file, or is damaged. The message gives the line.
    """
    start = stream.peek(LINE_BYTES).removeprefix(codecs.BOM_UTF8)
    first_line = to_text(re.split(b"[\r\n]", start)[0])
    fingerprint = parse_units_table_name(first_line.removeprefix("#"))
    reader = _Reader(stream)
    counts = reader.read_header()
    builder = TrieBuilder()
    vocabulary, unigrams, repeated_words = _read_unigrams(reader.read_section(1, counts[0]))
    if fingerprint:
        vocabulary.record_encoding(fingerprint)
    builder.add_order([unigrams])
    for order, count in enumerate(counts[1:], 2):
        blocks = reader.read_section(order, count)
        builder.add_order(_look_up_words(entries, order, vocabulary) for entries in blocks)
    reader.read_end()
    if reader.shortfalls:
        log.warning("%s: lists only %s", name, " and ".join(reader.shortfalls))
    if duplicates := repeated_words + builder.duplicates:
        log.warning("%s: repeats %d of its n-grams; the first copy counts", name, duplicates)
    return vocabulary, *builder.finish()


def with_unknown_word(words: list[bytes], unigrams: Section) -> tuple[Vocabulary, Section]:
    """Return the vocabulary of distinct words, and their unigrams, with `<unk>` added if absent."""
    if not any(to_bytes(unknown) in words for unknown in UNKNOWN_WORDS):
        added = Section(np.array([[len(words)]]), np.array([UNKNOWN_LOG_PROB]), np.zeros(1))
        unigrams = Section.concatenate([unigrams, added])
        words = [*words, to_bytes(UNKNOWN_WORDS[0])]
    return Vocabulary.from_text(b"\n".join([*words, b""])), unigrams


def _read_unigrams(blocks: Iterator[_Entries]) -> tuple[Vocabulary, Section, int]:
    """Return the vocabulary, its unigrams, and the number of later copies that were dropped."""
    first_rows: dict[bytes, int] = {}
    log_probs, back_offs = [], []
    row_count = 0
    for entries in blocks:
        for row, word in enumerate(entries.words.strings(), row_count):
            first_rows.setdefault(word, row)
        row_count += len(entries.log_probs)
        log_probs.append(entries.log_probs)
        back_offs.append(entries.back_offs)
    if not first_rows:
        raise InputError("has no unigrams")
    rows = np.fromiter(first_rows.values(), np.int64)
    ids = np.arange(len(rows)).reshape(-1, 1)
    unigrams = Section(ids, np.concatenate(log_probs)[rows], np.concatenate(back_offs)[rows])
    return *with_unknown_word(list(first_rows), unigrams), row_count - len(rows)


def _look_up_words(entries: _Entries, order: int, vocabulary: Vocabulary) -> Section:
    """Convert the words of a block of n-grams to IDs."""
    ids = vocabulary.find_exact(entries.words)
    if len(unlisted := np.flatnonzero(ids == UNLISTED)[:1]):
        (word,) = entries.words.take(unlisted).strings()
        line_number = entries.line_numbers[unlisted[0] // order]
        raise InputError(f"line {line_number}: {quote_field(word)} has no unigram")
    return Section(ids.reshape(-1, order), entries.log_probs, entries.back_offs)


class _Reader:
    """Reads the parts of an ARPA file in turn: headings line by line, and entries in blocks.

    Attributes:
        shortfalls: a phrase for each section that has fewer entries than the header says.
    """

    def __init__(self, stream: Stream) -> None:
        self.shortfalls: list[str] = []
        self._stream = stream
        self._line_number = 1  # of the next line
        start = stream.peek(BLOCK_BYTES).rstrip()
        self._line_end = b"\r" if b"\r" in start and b"\n" not in start else b"\n"

    def read_header(self) -> list[int]:
        """Read up to the first section. Return the number of n-grams promised for each order."""
        start = self._stream.peek(256).removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r\n")
        for pattern, description in OTHER_FORMATS.items():
            if re.match(pattern, start, re.DOTALL):
                raise InputError(f"is {description}")
        self._skip_preamble()
        counts: list[int] = []
        while len(counts) < MAX_ORDER:
            pattern = rb"ngram\s+%d\s*=\s*(\d{1,18})" % (len(counts) + 1)
            if not (match := re.fullmatch(pattern, self._peek_line())):
                break
            counts.append(int(match[1]))
            self._skip_line()
        if not any(counts[:1]):
            raise InputError(f"line {self._line_number}: expected `ngram 1=` and a count above 0")
        return counts

    def _skip_preamble(self) -> None:
        """Skip any text up to and including the line `\\data\\`."""
        while text := self._peek_lines(BLOCK_BYTES):
            match = re.search(rb"^(?:\xef\xbb\xbf)?[ \t]*\\data\\[ \t\r]*\n", text, re.MULTILINE)
            self._skip(text[: match.end()] if match else text)
            if match:
                return
        raise InputError(
            "not a model: it is no .ngram file or KenLM binary, and it lacks the line \\data\\ "
            "that an ARPA file has"
        )

    def read_section(self, order: int, count: int) -> Iterator[_Entries]:
        """Yield the entries of one order in blocks. The header promised `count` of them."""
        heading = b"\\%d-grams:" % order
        if not count and self._peek_line() != heading:
            return
        self._expect(heading)
        total = 0
        at_heading = False
        while not at_heading:
            entries, at_heading = self._read_block(order)
            if total + len(entries.line_numbers) > count:
                raise InputError(
                    f"line {entries.line_numbers[count - total]}: there are more {order}-grams "
                    f"than the {count} that the header gives"
                )
            total += len(entries.line_numbers)
            yield entries
        if total < count:
            self.shortfalls.append(f"{total} of the {count} {order}-grams in its header")

    def _read_block(self, order: int) -> tuple[_Entries, bool]:
        """Read a block of entries. Also return whether it stopped at a heading."""
        text = self._peek_required_lines(BLOCK_BYTES)
        fields, line_ends = Fields.split(text)
        field_counts = np.diff(line_ends, prepend=0)
        lines = np.flatnonzero(field_counts)  # those that are not blank
        firsts = (line_ends - field_counts)[lines]  # the index of each one's first field
        line_starts = fields.take(firsts)
        headings = np.flatnonzero(line_starts.first_bytes() == ord("\\"))
        line_count = len(line_ends)
        if len(headings):
            text = text[: line_starts.starts[headings[0]]]
            line_count = int(lines[headings[0]])
            lines, firsts = lines[: headings[0]], firsts[: headings[0]]
            line_starts = fields.take(firsts)
        self._stream.skip(len(text))
        self._peek_required_lines(LINE_BYTES)  # if the file is cut short, say that first

        field_counts = field_counts[lines]
        has_back_off = field_counts == order + 2
        log_probs = line_starts.numbers()
        back_offs = np.zeros(len(lines))
        back_offs[has_back_off] = fields.take(firsts[has_back_off] + order + 1).numbers()
        has_words = has_back_off | (field_counts == order + 1)
        is_valid = has_words & (log_probs < MAX_LOG) & (back_offs < MAX_LOG)
        if not is_valid.all():
            line = lines[is_valid.argmin()]
            content = text.split(b"\n")[line].strip()
            raise InputError(
                f"line {self._line_number + line}: expected a {order}-gram between its log "
                f"probability and any back-off weight, not {quote_field(content)}"
            )

        word_fields = np.column_stack([firsts + column for column in range(1, order + 1)])
        words = fields.take(word_fields.ravel())
        entries = _Entries(words, log_probs, back_offs, self._line_number + lines)
        self._line_number += line_count
        return entries, len(headings) > 0

    def read_end(self) -> None:
        """Read `\\end\\` and skip the rest, so that a compressed file's checksum is tested."""
        self._expect(b"\\end\\")
        while not self._stream.at_end():
            self._stream.take_up_to(BLOCK_BYTES)

    def _expect(self, heading: bytes) -> None:
        """Read a heading, or raise InputError."""
        if (line := self._peek_line()) != heading:
            raise InputError(
                f"line {self._line_number}: expected {heading.decode()}, not {quote_field(line)}"
            )
        self._skip_line()

    def _peek_line(self) -> bytes:
        """Skip blank lines, and return the next line without blanks at its ends."""
        while True:
            text = self._peek_required_lines(LINE_BYTES)
            content = text.lstrip()
            blank_lines_end = text.rfind(b"\n", 0, len(text) - len(content)) + 1
            self._skip(text[:blank_lines_end])
            if content:
                return content.partition(b"\n")[0].strip()

    def _skip_line(self) -> None:
        text = self._peek_required_lines(LINE_BYTES)
        self._skip(text[: text.index(b"\n") + 1])

    def _skip(self, text: bytes) -> None:
        self._stream.skip(len(text))
        self._line_number += text.count(b"\n")

    def _peek_required_lines(self, size: int) -> bytes:
        if text := self._peek_lines(size):
            return text
        raise InputError("the file is cut short: it has no \\end\\")

    def _peek_lines(self, size: int) -> bytes:
        """Return about `size` bytes of whole lines, or none at the end of the file."""
        if self._stream.at_end():
            return b""
        while size <= MAX_LINE_BYTES:
            text = self._stream.peek(size).replace(self._line_end, b"\n")
            if end := text.rfind(b"\n") + 1:
                return text[:end]
            if len(text) < size:  # the last line has no newline
                return text + b"\n"
            size *= 2
        raise InputError(
            f"line {self._line_number}: is beyond the limit of {MAX_LINE_BYTES >> 20} MB"
        )
