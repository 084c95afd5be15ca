"""Other tools' vocabularies: the BPE codes of subword-nmt and fastBPE, and SentencePiece models.

Units keep the names that those tools give them, so n-gram models trained on their output match.
"""

import base64
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from fstlm.encoding.bpe import Merges, Pair
from fstlm.encoding.units import END_OF_WORD, unescape, valid_unit_names
from fstlm.errors import InputError, requires_extra
from fstlm.files import PathLike, decode_lines, reading
from fstlm.lattice.words import normal_form
from fstlm.stream import Stream

CONTINUATION = "@@"  # subword-nmt's suffix on every unit but the last of a word
VERSION_HEADER = "#version:"
VERSION_SEPARATE = "0.1"  # of codes in which `</w>` starts as a symbol of its own
VERSION_ATTACHED = "0.2"  # of codes in which `</w>` starts attached to the last character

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
            return "sentencepiece", SentencePieceModel(stream.take(size))
        return "codes", _read_codes(stream)


def merges_to_codes(merges: Merges) -> bytes:
    """Return fstlm's own BPE merges as the content of a codes file for subword-nmt."""
    lines = [f"{VERSION_HEADER} {VERSION_SEPARATE}\n"]
    lines += [f"{unescape(left)} {unescape(right)}\n" for left, right in merges.ranks]
    return "".join(lines).encode()


def _read_codes(stream: Stream) -> BpeCodes:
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
    if _looks_like_symbol_table(pairs):
        raise InputError("not an encoding: it lists words and numbers, and no merges")
    return BpeCodes(version, pairs)


def _looks_like_symbol_table(pairs: Sequence[Pair]) -> bool:
    """Return whether each of the first lines is a word and a number, rather than a merge."""
    return bool(pairs) and all(right.isdigit() and not left.isdigit() for left, right in pairs[:20])
