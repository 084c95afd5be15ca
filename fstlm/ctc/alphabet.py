"""A CTC model's labels, under pyctcdecode's conventions."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping

from fstlm.ctc.errors import DecoderError
from fstlm.search.ctc.labels import BAR, SPECIAL_LABEL, WORD_START, CtcLabels

BLANK = ""
PADDING = "<pad>", "[pad]"
UNKNOWN = "<unk>", "[unk]"
UNKNOWN_CHARACTER = "⁇"
UNKNOWN_PIECE = "▁⁇▁"
CONTINUATION = "##"  # WordPiece's mark


class Alphabet:
    """The labels of a CTC model, as pyctcdecode writes them. Make one with `build_alphabet`.

    Attributes:
        labels: One for each column. The blank is the empty string, and a space or `▁` starts a
            word.
        is_bpe: Whether the labels are subword pieces.
    """

    def __init__(self, labels: Iterable[str], is_bpe: bool) -> None:
        self.labels = list(labels)
        self.is_bpe = is_bpe

    @classmethod
    def build_alphabet(cls, labels: Iterable[str]) -> "Alphabet":
        """Make an alphabet from a model's own labels.

        Args:
            labels: Characters, or SentencePiece or WordPiece pieces, in the order of the columns.
                The blank is the empty string, `<pad>` or `[PAD]`; else `_` among characters; else
                an extra last column. `|` separates words if no label is a space.

        Returns:
            The alphabet.

        Raises:
            ValueError: A label is repeated or is not a string, or `labels` is a mapping whose keys
                are not in the order of their columns.
        """
        names = _checked(labels)
        is_bpe = any(name.startswith((WORD_START, CONTINUATION)) for name in names)
        if any(name.startswith(CONTINUATION) for name in names):
            names = list(map(_to_sentencepiece, names))
        unknown = UNKNOWN_PIECE if is_bpe else UNKNOWN_CHARACTER
        special = dict.fromkeys(PADDING, BLANK) | dict.fromkeys(UNKNOWN, unknown)
        names = [special.get(name.lower(), name) for name in names]
        if not is_bpe:
            for stand_in, meaning in (BAR, " "), ("_", BLANK):
                if stand_in in names and meaning not in names:
                    names[names.index(stand_in)] = meaning
        return cls(names if BLANK in names else [*names, BLANK], is_bpe)

    def dumps(self) -> str:
        """Return the content of `alphabet.json`."""
        return json.dumps({"labels": self.labels, "is_bpe": self.is_bpe})

    @classmethod
    def loads(cls, s: str) -> "Alphabet":
        """Read the content of `alphabet.json`. Raise ValueError if it is anything else."""
        try:
            content = json.loads(s)
            return cls(content["labels"], content["is_bpe"])
        except (ValueError, KeyError, TypeError) as error:
            raise DecoderError("expected a JSON object with labels and is_bpe") from error


def search_labels(alphabet: Alphabet) -> CtcLabels:
    """Convert an alphabet to the labels of the CTC search."""
    names = [UNKNOWN_CHARACTER if name == UNKNOWN_PIECE else name for name in alphabet.labels]
    return CtcLabels(names, blank=BLANK)


def _checked(labels: Iterable[str]) -> list[str]:
    """Return the labels as a list, or raise DecoderError if they cannot be a model's columns."""
    if isinstance(labels, Mapping) and list(labels.values()) != sorted(labels.values()):
        raise DecoderError("list the labels in the order of the columns: sorted(v, key=v.get)")
    names = list(labels)
    if not all(isinstance(name, str) for name in names):
        raise DecoderError("every label must be a string")
    for name, count in Counter(names).items():
        if count > 1:
            raise DecoderError(f"the label {name!r} is listed {count} times")
    return names


def _to_sentencepiece(piece: str) -> str:
    """Rewrite a WordPiece label so that it marks the start of a word, and not a continuation."""
    if piece.startswith(CONTINUATION):
        return piece.removeprefix(CONTINUATION)
    is_special = piece in (BLANK, WORD_START, UNKNOWN_PIECE) or SPECIAL_LABEL.fullmatch(piece)
    return piece if is_special else WORD_START + piece
