"""Other tools' vocabularies: the codes of subword-nmt and fastBPE, and SentencePiece's models.

Units keep the names that those tools give them, so that their n-gram models fit.
"""

import base64
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from fstlm.encoding.bpe import Merges, Pair
from fstlm.encoding.units import END_OF_WORD, text_of, usable
from fstlm.errors import InputError, requires_extra
from fstlm.files import PathLike, decode_lines, reading
from fstlm.stream import Stream

JOINER = "@@"
HEADER = "#version:"
APART, JOINED = "0.1", "0.2"  # whether `</w>` starts as its own symbol, or on the last character
# How a SentencePiece model starts: its first piece, with that one's text and its score or type.
FIRST_PIECE = re.compile(rb"\n.\n.[^\n]{1,99}[\x15\x18]", re.DOTALL)


class Codes:
    """Merges as subword-nmt applies them. fastBPE does as its version 0.2."""

    def __init__(self, version: str, pairs: Iterable[Pair]) -> None:
        self._version, self._merges = version, Merges(pairs)

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "Codes":
        (_, version), *pairs = rows
        return cls(version, ((left, right) for left, right in pairs))

    def rows(self) -> list[Pair]:
        return [(HEADER, self._version), *self._merges.ranks]

    def spell(self, token: str) -> list[str]:
        ending = [token[-1], END_OF_WORD] if self._version == APART else [token[-1] + END_OF_WORD]
        symbols = self._merges.apply([*token[:-1], *ending])
        *inner, last = symbols[:-1] if symbols[-1] == END_OF_WORD else symbols
        return [*(symbol + JOINER for symbol in inner), last.removesuffix(END_OF_WORD)]

    def units(self, tokens: Iterable[str]) -> list[str]:
        """What the merges make, and the characters in them and in `tokens`."""
        made = list(map("".join, self._merges.ranks))
        bare = [symbol.removesuffix(END_OF_WORD) for symbol in made]
        alphabet = sorted(set("".join(chain(tokens, bare))))
        inner = [symbol for symbol in made if not symbol.endswith(END_OF_WORD)]
        last = bare if self._version == APART else [s for s in made if s.endswith(END_OF_WORD)]
        finals = (symbol.removesuffix(END_OF_WORD) for symbol in (*alphabet, *last))
        return usable([*(symbol + JOINER for symbol in (*alphabet, *inner)), *finals])


class Pieces:
    """A SentencePiece model, which is stored as lines of base 64."""

    def __init__(self, model: bytes) -> None:
        with requires_extra("sentencepiece"):
            from sentencepiece import SentencePieceProcessor
        try:
            self._model, self._processor = model, SentencePieceProcessor(model_proto=model)
        except RuntimeError as error:
            raise InputError("the SentencePiece model is damaged") from error

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "Pieces":
        return cls(base64.b64decode("".join(line for (line,) in rows)))

    def rows(self) -> list[tuple[str]]:
        return [(line,) for line in base64.encodebytes(self._model).decode().split()]

    def spell(self, token: str) -> list[str]:
        return self._processor.encode(token, out_type=str)

    def units(self, tokens: Iterable[str]) -> list[str]:
        model = self._processor
        numbers = (n for n in range(len(model)) if not (model.is_control(n) or model.is_unknown(n)))
        return usable(map(model.id_to_piece, numbers))


def read_vocabulary(path: PathLike) -> tuple[str, Codes | Pieces]:
    """The kind of encoding in a file, and its speller."""
    with reading(path) as stream:
        if FIRST_PIECE.match(stream.peek(128)):
            return "sentencepiece", Pieces(stream.take(len(stream.peek(2**31))))
        return "codes", _read_codes(stream)


def as_codes(merges: Merges) -> bytes:
    """fstlm's own merges as a file for subword-nmt."""
    rows = [(HEADER, APART), *(map(text_of, pair) for pair in merges.ranks)]
    return "".join(" ".join(row) + "\n" for row in rows).encode()


def _read_codes(stream: Stream) -> Codes:
    version, pairs = None, []
    for number, line in enumerate(decode_lines(stream), 1):
        match [field for field in line.replace("\t", " ").split(" ") if field]:
            case []:
                continue
            case [mark, stated] if mark == HEADER and version is None:
                if (version := stated) not in (APART, JOINED):
                    raise InputError(f"line {number}: codes have version 0.1 or 0.2, not {stated}")
                continue
            case [left, right]:
                version = version or APART
            case [left, right, count] if count.isdigit():
                version = version or JOINED
            case _:
                raise InputError(
                    f"line {number}: not an encoding: BPE codes have two symbols and perhaps a "
                    f"count, not {line[:60]!r}"
                )
        if len((left + right).split()) == 1 and (left + right).strip() == left + right:
            pairs.append((left, right))  # no word holds white space
    if version is None:
        raise InputError("not an encoding: the file is empty")
    if pairs and all(right.isdigit() and not left.isdigit() for left, right in pairs[:20]):
        raise InputError("not an encoding: it lists words and numbers, and no merges")
    return Codes(version, pairs)
