"""Other tools' vocabularies: the BPE codes of subword-nmt and fastBPE, and SentencePiece models.

Units keep the names that those tools give them, so n-gram models trained on their output match.
"""

import base64
import logging
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from fstlm.encoding.bpe import Merges, Pair
from fstlm.encoding.units import END_OF_WORD, unescape, valid_unit_names
from fstlm.errors import InputError, requires_extra
from fstlm.files import PathLike, decode_lines, name_of_file, reading
from fstlm.lattice.words import normal_form
from fstlm.stream import Stream

log = logging.getLogger(__name__)

CONTINUATION = "@@"  # subword-nmt's suffix on every unit but the last of a word
VERSION_HEADER = "#version:"
VERSION_SEPARATE = "0.1"  # of codes in which `</w>` starts as a symbol of its own
VERSION_ATTACHED = "0.2"  # of codes in which `</w>` starts attached to the last character
SENTENCEPIECE_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
BYTE_LEVEL_SPACE = "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}"  # as in GPT-2's merges.txt
SPANS_WORDS = re.compile("[^▁]▁+[^▁]|▁[^▁]+▁")  # a piece with a space inside, or at both ends
MIN_MERGES_TO_EXPECT_WORD_END = 50  # fewer of subword-nmt's may all be inside words
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")

# A SentencePiece model is a protocol buffer that opens with its first piece: the text, and then
# the tag of the score or of the type.
SENTENCEPIECE_START = re.compile(rb"\n.\n.[^\n]{1,99}[\x15\x18]", re.DOTALL)


class BpeCodes:
    """A speller that applies BPE merges as subword-nmt does. fastBPE behaves like version 0.2."""

    def __init__(self, version: str, pairs: Iterable[Pair]) -> None:
        self._version = version
        self._merges = Merges(pairs)

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "BpeCodes":
        """Load the rows that `rows` returns."""
        (_, version), *pairs = rows
        return cls(version, ((left, right) for left, right in pairs))

    def rows(self) -> list[Pair]:
        """Return the version header, then the merges."""
        return [(VERSION_HEADER, self._version), *self._merges.ranks]

    def spell(self, token: str) -> list[str]:
        """Return a token's units, with `@@` after all but the last."""
        if self._version == VERSION_SEPARATE:
            symbols = [*token, END_OF_WORD]
        else:
            symbols = [*token[:-1], token[-1] + END_OF_WORD]
        symbols = self._merges.apply(symbols)
        if symbols[-1] == END_OF_WORD:
            symbols.pop()
        *inner, last = symbols
        return [*(symbol + CONTINUATION for symbol in inner), last.removesuffix(END_OF_WORD)]

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Return the word-internal units, then the word-final ones.

        They are formed from the merges' results, and the characters in those and in `tokens`.
        """
        merged = [left + right for left, right in self._merges.ranks]
        merged_texts = [symbol.removesuffix(END_OF_WORD) for symbol in merged]
        alphabet = sorted(set("".join(chain(tokens, merged_texts))))
        inner = [symbol for symbol in merged if not symbol.endswith(END_OF_WORD)]
        if self._version == VERSION_SEPARATE:
            final = merged_texts  # any symbol may be followed by a `</w>` that stays unmerged
        else:
            final = [symbol for symbol in merged if symbol.endswith(END_OF_WORD)]
        inner_units = [symbol + CONTINUATION for symbol in alphabet + inner]
        final_units = [symbol.removesuffix(END_OF_WORD) for symbol in alphabet + final]
        return valid_unit_names(inner_units + final_units)


class SentencePieceModel:
    """A speller that runs a SentencePiece model, given the bytes of the model's file."""

    def __init__(self, model: bytes) -> None:
        with requires_extra("sentencepiece"):
            from sentencepiece import SentencePieceProcessor
        self._model = model
        try:
            self._processor = SentencePieceProcessor(model_proto=model)
        except RuntimeError as error:
            raise InputError("the SentencePiece model is damaged") from error

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "SentencePieceModel":
        """Load the rows that `rows` returns."""
        return cls(base64.b64decode("".join(line for (line,) in rows)))

    def rows(self) -> list[tuple[str]]:
        """Return the model's file as lines of Base64."""
        return [(line,) for line in base64.encodebytes(self._model).decode().split()]

    def spell(self, token: str) -> list[str]:
        """Return a token's pieces."""
        return self._processor.encode(token, out_type=str)

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Return the model's pieces, without its control symbols and its unknown symbol."""
        processor = self._processor
        return valid_unit_names(
            processor.id_to_piece(piece_id)
            for piece_id in range(len(processor))
            if not (processor.is_control(piece_id) or processor.is_unknown(piece_id))
        )


def read_vocabulary(path: PathLike) -> tuple[str, BpeCodes | SentencePieceModel]:
    """Read a file of BPE codes or a SentencePiece model. Return its kind and its speller."""
    with reading(path) as stream:
        if SENTENCEPIECE_START.match(stream.peek(128)):
            size = len(stream.peek(2**31))
            model = SentencePieceModel(stream.take(size))
            _check_word_boundaries(model, name_of_file(path))
            return "sentencepiece", model
        return "codes", _read_codes(stream, name_of_file(path))


def _check_word_boundaries(model: SentencePieceModel, name: str) -> None:
    """Refuse, or warn of, a model that segments a sentence otherwise than word by word."""
    if SENTENCEPIECE_SPACE not in "".join(model.spell("a")):
        raise InputError(
            "was trained with add_dummy_prefix=false, so words that are spelled one by one would "
            "lose their boundaries; train it without that option"
        )
    for piece in model.units([]):
        if SPANS_WORDS.search(piece):
            log.warning(
                "%s: has pieces that span words, such as %s, which are never used because words "
                "are spelled one by one; train an n-gram model on the output of `fstlm encode`",
                name,
                piece,
            )
            return


def merges_to_codes(merges: Merges) -> bytes:
    """Return fstlm's own BPE merges as the content of a codes file for subword-nmt."""
    lines = [f"{VERSION_HEADER} {VERSION_SEPARATE}\n"]
    lines += [f"{unescape(left)} {unescape(right)}\n" for left, right in merges.ranks]
    return "".join(lines).encode()


def _read_codes(stream: Stream, name: str) -> BpeCodes:
    """Parse BPE codes.

    With no version header, the first merge decides: two columns are subword-nmt's version 0.1, and
    three are fastBPE's.
    """
    version = None
    pairs = []
    for number, line in enumerate(decode_lines(stream), 1):
        fields = [field for field in normal_form(line).replace("\t", " ").split(" ") if field]
        match fields:
            case []:
                continue
            case [header, declared] if header == VERSION_HEADER and version is None:
                if declared not in (VERSION_SEPARATE, VERSION_ATTACHED):
                    raise InputError(
                        f"line {number}: codes have version 0.1 or 0.2, not {declared}"
                    )
                version = declared
                continue
            case [left, right]:
                version = version or VERSION_SEPARATE
            case [left, right, count] if count.isdigit():
                version = version or VERSION_ATTACHED
            case _:
                raise InputError(
                    f"line {number}: not an encoding: BPE codes have two symbols and perhaps a "
                    f"count, not {line[:60]!r}"
                )
        # A merge with other white space in it, such as a no-break space, could match no word.
        merged = left + right
        if merged.split() == [merged]:
            pairs.append((left, right))
    if version is None:
        raise InputError("not an encoding: the file is empty")
    if pairs:
        _check_are_merges(pairs)
        _check_word_ends(pairs, name)
    return BpeCodes(version, pairs)


def _check_are_merges(pairs: Sequence[Pair]) -> None:
    """Raise InputError if a file of two columns holds something other than merges."""
    numbers_on_left = sum(left.isdigit() for left, _ in pairs)
    if all(NUMBER.fullmatch(right) for _, right in pairs) and 2 * numbers_on_left < len(pairs):
        is_sentencepiece = any(SENTENCEPIECE_SPACE in left for left, _ in pairs)
        advice = "; give SentencePiece's .model file, not its .vocab" if is_sentencepiece else ""
        raise InputError(f"not an encoding: it lists words and numbers, and no merges{advice}")
    results = {left + right for left, right in pairs}
    possible_merges = sum(
        all(symbol in results or len(symbol.removesuffix(END_OF_WORD)) <= 1 for symbol in pair)
        for pair in pairs
    )
    if 2 * possible_merges < len(pairs):
        raise InputError(
            "not an encoding: most lines are not merges of characters or of other merges' results"
        )


def _check_word_ends(pairs: Sequence[Pair], name: str) -> None:
    """Refuse, or warn of, merges with no `</w>`, which Hugging Face's tokenizers writes."""
    if any(right.endswith(END_OF_WORD) for _, right in pairs):
        return
    problem = f"no merge has {END_OF_WORD}, with which subword-nmt and fastBPE end a word"
    marks_spaces = any(left[0] in (BYTE_LEVEL_SPACE, SENTENCEPIECE_SPACE) for left, _ in pairs)
    if marks_spaces or len(pairs) >= MIN_MERGES_TO_EXPECT_WORD_END:
        raise InputError(
            f"not an encoding: {problem}; a Hugging Face tokeniser is used through its model, as "
            "--model hf:FOLDER"
        )
    log.warning("%s: %s; if another tool wrote it, words are segmented wrongly", name, problem)
