"""A CTC model's output labels, and how they join into words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property
from typing import NamedTuple

from fstlm.encoding.spacing import UNSPACED
from fstlm.errors import InputError
from fstlm.lattice.words import normal_form

WORD_START = "▁"  # SentencePiece's mark
SPACES = (" ", "<space>", "<SPACE>", WORD_START)
BAR = "|"  # wav2vec2's separator

# The names of a blank, in order of preference. `-` and `_` count only as the first or last label.
BLANKS = ("<blank>", "<blk>", "<ctc_blank>", "<pad>", "[pad]", "", "<eps>", "<epsilon>")
FIRST_LABEL_BLANKS = ("-", "_")
LAST_LABEL_BLANKS = ("_",)

BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
SPECIAL_LABEL = re.compile(r"<.+>|\[.+\]|#\d+|⁇")  # `<unk>`, `[CLS]`, disambiguation symbols


class LabelKind(Enum):
    """How a list of labels marks the boundaries of words."""

    CHARACTERS = "characters with a separator"
    SENTENCEPIECE = "SentencePiece"
    WORDPIECE = "WordPiece"
    BPE = "BPE with @@"
    UNSPACED = "characters with no spaces"
    MIXED = "characters with no spaces, and SentencePiece for other scripts"


class Boundary(IntEnum):
    """Whether there is a word boundary on one side of a label."""

    NEVER = 0
    OPTIONAL = 1
    ALWAYS = 2


class Piece(NamedTuple):
    """What one label writes. A separator has no text, and always a boundary before it.

    Attributes:
        text: its letters, in UTF-8.
        before: the boundary before them.
        after: the boundary after them.
    """

    text: bytes
    before: Boundary
    after: Boundary


SEPARATOR = Piece(b"", Boundary.ALWAYS, Boundary.OPTIONAL)


@dataclass(frozen=True, init=False, repr=False)
class CtcLabels:
    """The labels of a CTC model, one for each column of its emissions.

    Special labels, such as `<s>`, `<unk>` and `#0`, write nothing and act as the blank does.

    Attributes:
        names: the labels as they were given.
        blank: the blank's column. It is `len(names)` if the blank is an extra last column.
        kind: how the labels mark words.
        pieces: what each column writes, or None for the blank and special labels.
    """

    names: tuple[str, ...]
    blank: int
    kind: LabelKind
    pieces: tuple[Piece | None, ...]

    def __init__(
        self, names: Sequence[str], blank: str | int | None = None, separator: str | None = None
    ) -> None:
        """Work out the blank and the kind of a list of labels.

        Args:
            names: the labels, in the order of the columns.
            blank: the blank's name or column; -1 is the last label, and `len(names)` an extra
                column. By default it is the label with a usual name, such as `<pad>` or `<blk>`.
                If there is none, it is an extra last column, as in NeMo.
            separator: the label between words, if the labels are characters. By default it is a
                space, `<space>`, `▁` or `|`. The empty string means that there is none, and that
                a word may start at any label but a SentencePiece continuation.

        Raises:
            InputError: if the blank or separator is not among the labels, a label is not a string
                or spans several words, or no label has letters.
        """
        names = tuple(names)
        for name in names:
            if not isinstance(name, str):
                raise InputError(f"a CTC label must be a string, not {name!r}")
        blank_column = _find_blank(names, blank)
        others = [name for column, name in enumerate(names) if column != blank_column]
        separators = _find_separators(others, separator)
        kind = _find_kind(others, separators, separator)
        if kind is LabelKind.SENTENCEPIECE:
            separators.discard(BAR)

        pieces = [_read_piece(name, kind, separators) for name in others]
        pieces.insert(blank_column, None)
        if not any(piece and piece.text for piece in pieces):
            raise InputError("none of the CTC labels has any letters")
        fields = {"names": names, "blank": blank_column, "kind": kind, "pieces": tuple(pieces)}
        for field, value in fields.items():
            object.__setattr__(self, field, value)

    def __repr__(self) -> str:
        return f"<CtcLabels: {self.columns} columns, {self.kind.value}, blank {self.blank}>"

    @property
    def columns(self) -> int:
        """The number of columns that emissions must have, including the blank."""
        return len(self.pieces)

    @property
    def has_unnamed_blank(self) -> bool:
        """Whether the blank is an extra last column, with no label."""
        return self.blank == len(self.names)

    @property
    def is_unspaced(self) -> bool:
        """Whether a word may end where no label marks a boundary."""
        return self.kind in (LabelKind.UNSPACED, LabelKind.MIXED)

    @property
    def has_unspaced_script(self) -> bool:
        """Whether most of the letters are of scripts with no spaces, such as Chinese or Thai."""
        return len(UNSPACED.findall("".join(self.alphabet))) > len(self.alphabet) / 2

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters that the labels have, apart from byte pieces."""
        texts = (piece.text.decode() for piece in self._pieces_of(byte_pieces=False))
        return frozenset("".join(texts))

    @property
    def has_byte_pieces(self) -> bool:
        """Whether some labels stand for single bytes, which can spell any word."""
        return bool(self._pieces_of(byte_pieces=True))

    def _pieces_of(self, byte_pieces: bool) -> list[Piece]:
        """Return the pieces of the labels that are like `<0xC3>`, or of all the others."""
        pairs = zip(self.names, self.pieces, strict=False)
        return [
            piece
            for name, piece in pairs
            if piece and bool(BYTE_PIECE.fullmatch(name)) == byte_pieces
        ]


def _find_blank(names: tuple[str, ...], blank: str | int | None) -> int:
    """Return the blank's column, which is `len(names)` if it has no label."""
    if isinstance(blank, str):
        if blank not in names:
            raise InputError(f"the blank {blank!r} is not one of the {len(names)} CTC labels")
        return names.index(blank)
    if blank is not None:
        if not -len(names) <= blank <= len(names):
            raise InputError(f"the blank cannot be column {blank}: there are {len(names)} labels")
        return int(blank + len(names) if blank < 0 else blank)

    lower_case = [name.lower() for name in names]
    for name in BLANKS:
        if name in lower_case:
            return lower_case.index(name)
    if names and names[0] in FIRST_LABEL_BLANKS:
        return 0
    if names and names[-1] in LAST_LABEL_BLANKS:
        return len(names) - 1
    return len(names)


def _find_separators(names: Sequence[str], separator: str | None) -> set[str]:
    """Return the labels that only separate words."""
    if separator is None:
        return {name for name in names if name in SPACES} or {BAR}.intersection(names)
    if separator and separator not in names:
        raise InputError(f"the word separator {separator!r} is not one of the CTC labels")
    return {separator} - {""}


def _find_kind(names: Sequence[str], separators: set[str], separator: str | None) -> LabelKind:
    """Tell the kind from the marks on the labels, unless the user has named the separator."""
    has_word_starts = any(name.startswith(WORD_START) and name != WORD_START for name in names)
    if separator == "" and has_word_starts:
        return LabelKind.MIXED
    if separator is None:
        if has_word_starts:
            return LabelKind.SENTENCEPIECE
        if any(name.startswith("##") and name.strip("#") for name in names):
            return LabelKind.WORDPIECE
        if any(name.endswith("@@") and name.strip("@") for name in names):
            return LabelKind.BPE
    return LabelKind.CHARACTERS if separators else LabelKind.UNSPACED


def _read_piece(name: str, kind: LabelKind, separators: set[str]) -> Piece | None:
    """Return what a label writes, or None if it is a special label."""
    if kind is LabelKind.MIXED:
        kind = LabelKind.UNSPACED if UNSPACED.match(name) else LabelKind.SENTENCEPIECE
    has_separators = kind in (LabelKind.CHARACTERS, LabelKind.SENTENCEPIECE)
    byte = BYTE_PIECE.fullmatch(name)
    if byte and kind is not LabelKind.BPE:
        return _read_byte(int(byte[1], 16), kind)
    is_space = name in separators or name.isspace() or set(name) == {WORD_START}
    if is_space and has_separators:
        return SEPARATOR
    is_unused_bar = name == BAR and kind is LabelKind.UNSPACED
    if is_space or is_unused_bar or not name or SPECIAL_LABEL.fullmatch(name):
        return None

    text = name
    before = Boundary.NEVER
    after = Boundary.OPTIONAL
    if kind is LabelKind.SENTENCEPIECE and name.startswith(WORD_START):
        text = name.lstrip(WORD_START)
        before = Boundary.ALWAYS
    elif kind is LabelKind.WORDPIECE:
        text = name.removeprefix("##") or name
        before = Boundary.ALWAYS if text == name else Boundary.NEVER
    elif kind is LabelKind.BPE:
        text = name.removesuffix("@@") or name
        before = Boundary.OPTIONAL
        after = Boundary.ALWAYS if text == name else Boundary.NEVER
    elif kind is LabelKind.UNSPACED:
        before = Boundary.OPTIONAL
    if WORD_START in text or text.split() != [text]:
        raise InputError(f"the CTC label {name!r} has a space inside it or at its end")
    return Piece(normal_form(text).encode(), before, after)


def _read_byte(byte: int, kind: LabelKind) -> Piece | None:
    """Return what a byte piece such as `<0xC3>` writes."""
    is_unspaced = kind is LabelKind.UNSPACED
    if byte <= ord(" "):  # white space and control characters
        return None if is_unspaced else SEPARATOR
    may_start_word = is_unspaced and starts_character(byte)
    before = Boundary.OPTIONAL if may_start_word else Boundary.NEVER
    return Piece(bytes([byte]), before, Boundary.OPTIONAL)


def starts_character(byte: int) -> bool:
    """Return whether a byte of UTF-8 is the first of a character."""
    return byte & 0xC0 != 0x80
