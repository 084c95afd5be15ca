"""Writing ARPA files."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints
from fstlm.lattice.kernel import kernel, subroutine
from fstlm.lattice.symbols import units_table_name
from fstlm.ngram.trie import MIN_LOG, Logs, Numbers, Section
from fstlm.ngram.vocabulary import Vocabulary

Bytes = NDArray[np.uint8]

MIN_DECIMALS, MAX_DECIMALS = 6, 16
MAX_NUMBER_BYTES = 24
TAB, NEWLINE, SPACE, MINUS, POINT, ZERO = b"\t\n -.0"


def write_arpa(file: BinaryIO, vocabulary: Vocabulary, sections: Sequence[Section]) -> None:
    """Write a model's n-grams, with enough digits to read back the same single-precision numbers.

    Raises:
        InputError: if the model's words are not known, or one of its numbers is damaged.
    """
    text, word_starts, word_lengths = vocabulary.fields()
    spellings = np.frombuffer(text, np.uint8)
    if fingerprint := vocabulary.encoding_fingerprint:  # other tools skip it as a comment
        file.write(b"# %s\n" % units_table_name(fingerprint).encode())
    file.write(b"\\data\\\n")
    for order, section in enumerate(sections, 1):
        file.write(b"ngram %d=%d\n" % (order, len(section.words)))
    for order, section in enumerate(sections, 1):
        file.write(b"\n\\%d-grams:\n" % order)
        for block in section.blocks():
            words = np.array(block.words, np.int32, order="C")
            logs = np.array([block.log_probs, block.back_offs], np.float32)
            if not (np.abs(logs) <= -MIN_LOG).all():
                raise InputError(f"the model has a {order}-gram whose numbers are damaged")
            size = word_lengths[words].sum() + len(words) * (order + 2 * MAX_NUMBER_BYTES)
            has_back_offs = order < len(sections)
            lines = _format_lines(
                words, logs, has_back_offs, spellings, word_starts, word_lengths, (int(size),)
            )
            file.write(lines.data)
    file.write(b"\n\\end\\\n")


@kernel
def _format_lines(
    words: Numbers,
    logs: Logs,
    has_back_offs: bool,
    spellings: Bytes,
    word_starts: Ints,
    word_lengths: Ints,
    shape: tuple[int],
) -> Bytes:
    """Return the lines for some n-grams of one order.

    Args:
        words: [n, order], their word IDs.
        logs: [2, n], their log probabilities and back-off weights.
        has_back_offs: whether the back-off weights are written.
        spellings: the bytes of all words.
        word_starts: [vocabulary], where each word starts in `spellings`.
        word_lengths: [vocabulary], each word's number of bytes.
        shape: that of an array of bytes that has room for the result.
    """
    lines = np.empty(shape, np.uint8)
    end = 0
    for row in range(len(words)):
        end = _write_number(lines, end, logs[0, row])
        for column in range(words.shape[1]):
            lines[end] = SPACE if column else TAB
            start, length = word_starts[words[row, column]], word_lengths[words[row, column]]
            for offset in range(length):
                lines[end + 1 + offset] = spellings[start + offset]
            end += 1 + length
        if has_back_offs:
            lines[end] = TAB
            end = _write_number(lines, end + 1, logs[1, row])
        lines[end] = NEWLINE
        end += 1
    return lines[:end]


@subroutine
def _write_number(lines: Bytes, start: int, number: np.float32) -> int:
    """Write a number in decimal at `start`, and return where it ends."""
    if number < 0:
        lines[start] = MINUS
        start += 1
    magnitude = np.float64(abs(number))
    decimals, scale = MIN_DECIMALS, 10.0**MIN_DECIMALS
    digits = int(magnitude * scale + 0.5)
    while decimals < MAX_DECIMALS and np.float32(digits / scale) != abs(number):
        decimals, scale = decimals + 1, scale * 10
        digits = int(magnitude * scale + 0.5)
    while decimals and digits % 10 == 0:
        decimals, digits = decimals - 1, digits // 10

    point = start + 1
    while magnitude >= 10:
        point, magnitude = point + 1, magnitude / 10
    end = point + 1 + decimals if decimals else point
    for position in range(end - 1, start - 1, -1):
        if position == point:
            lines[position] = POINT
        else:
            lines[position] = ZERO + digits % 10
            digits //= 10
    return end
