"""Reading a CTC model's labels: a `vocab.json`, a `tokens.txt`, a list or a SentencePiece model."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from fstlm.errors import InputError, requires_extra
from fstlm.files import PathLike, decode_utf8, reading, unstripped_lines

LANGUAGE_OPTION = ",language="
MAX_BYTES = 2**28
MAX_LANGUAGES_SHOWN = 5

# A SentencePiece model starts with a piece (field 1), which starts with its text (field 1).
SENTENCEPIECE_START = re.compile(rb"\n[\x04-\x7f]\n[\x01-\x7f].*?\x15", re.DOTALL)
JSON_START = re.compile(r'\s*(\{\s*"[^\n]|\[\s*"[^\n]*"|\{\s*\}\s*\Z|\[\s*\]\s*\Z)')
NUMBERED_LABEL = re.compile(r"(?P<label>.*?)[ \t]+(?P<column>[0-9]{1,9})[ \t]*")
SCORED_PIECE = re.compile(r"(?P<label>[^\t]+)\t(-[0-9.e+-]+|0)[ \t]*")  # SentencePiece's `.vocab`
DISAMBIGUATION_SYMBOL = re.compile("#[0-9]+")


def read_ctc_labels(description: PathLike) -> list[str]:
    """Read a CTC model's labels, in the order of the columns of its emissions.

    Args:
        description: the file. If it has a vocabulary for each language, as MMS's `vocab.json` has,
            add `,language=CODE`.

    Raises:
        InputError: if the file cannot be read, or its numbers are not the columns from 0 up.
    """
    path, _, language = os.fspath(description).partition(LANGUAGE_OPTION)
    with reading(path) as stream:
        content = stream.take_up_to(MAX_BYTES)
        if not stream.at_end():
            raise InputError("is too large to be a list of CTC labels")
        labels = _parse(content, language)
        if not labels:
            raise InputError("has no labels")
    return labels


def _parse(content: bytes, language: str) -> list[str]:
    is_sentencepiece = SENTENCEPIECE_START.match(content[:256])
    text = "" if is_sentencepiece else decode_utf8(content).removeprefix("\ufeff")
    if JSON_START.match(text):
        return _parse_json(text, language)
    if language:
        raise InputError("has one vocabulary, so it takes no language=")
    return _sentencepiece_labels(content) if is_sentencepiece else _parse_lines(text)


def _sentencepiece_labels(content: bytes) -> list[str]:
    with requires_extra("sentencepiece"):
        from sentencepiece import SentencePieceProcessor
    try:
        model = SentencePieceProcessor(model_proto=content)
    except RuntimeError as error:
        raise InputError("is a damaged SentencePiece model") from error
    return [model.id_to_piece(piece) for piece in range(len(model))]


def _parse_json(text: str, language: str) -> list[str]:
    """Read a list, an object from label to column, one of those by language, or `alphabet.json`."""
    try:
        vocabulary = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise InputError("is nested too deeply or has too long a number") from error

    values = list(vocabulary.values()) if isinstance(vocabulary, dict) else []
    if values and all(isinstance(value, dict) for value in values):
        vocabulary = _choose_language(vocabulary, language)
    elif language:
        raise InputError("has one vocabulary, so it takes no language=")
    if isinstance(vocabulary, dict) and isinstance(vocabulary.get("labels"), list):
        vocabulary = vocabulary["labels"]

    if isinstance(vocabulary, list) and all(isinstance(label, str) for label in vocabulary):
        return vocabulary
    if isinstance(vocabulary, dict) and all(type(each) is int for each in vocabulary.values()):
        return in_column_order(list(vocabulary.items()))
    raise InputError('expected a list of labels, or each one\'s column, as in {"<pad>": 0, "a": 1}')


def _choose_language(vocabularies: dict[str, Any], language: str) -> Any:
    if not language and len(vocabularies) == 1:
        (language,) = vocabularies
    if language not in vocabularies:
        problem = f"has no language {language!r}" if language else "has several languages"
        examples = ", ".join(list(vocabularies)[:MAX_LANGUAGES_SHOWN])
        raise InputError(f"{problem}; add {LANGUAGE_OPTION}CODE with a code such as {examples}")
    return vocabularies[language]


def _parse_lines(text: str) -> list[str]:
    """Read lines of `label column`, of `piece<TAB>score`, or of one label each."""
    lines = unstripped_lines(text)
    filled = [line for line in lines if line.strip(" \t")]
    scored = list(filter(None, map(SCORED_PIECE.fullmatch, filled)))
    if len(scored) == len(filled) > 1:
        return [match["label"] for match in scored]

    numbered = list(filter(None, map(NUMBERED_LABEL.fullmatch, filled)))
    if filled and len(numbered) == len(filled):
        pairs = [(_strip_label(match["label"]) or " ", int(match["column"])) for match in numbered]
        labels = in_column_order(pairs)
        while labels and DISAMBIGUATION_SYMBOL.fullmatch(labels[-1]):  # k2's have no column
            labels.pop()
        return labels

    while lines and not lines[-1]:
        lines.pop()
    labels = list(map(_strip_label, lines))
    for line_number, label in enumerate(labels, 1):
        if re.search(r"\S[ \t]", label):
            raise InputError(
                f"line {line_number}: has several fields; every line must have just a label, or "
                "every line a label and its column"
            )
    return labels


def _strip_label(text: str) -> str:
    """Remove the white space around a label, unless the label is a space."""
    return text.strip(" \t") or text[:1]


def in_column_order(pairs: Sequence[tuple[str, int]]) -> list[str]:
    """Sort labels by their columns, which must be the numbers from 0 up, each once."""
    by_column = sorted(pairs, key=lambda pair: pair[1])
    for expected, (label, column) in enumerate(by_column):
        if column != expected:
            problem = f"no label has column {expected}"
            if column < expected:
                problem = f"{label!r} cannot have column {column}"
            raise InputError(
                f"{problem}; the numbers must be the columns of the emissions, from 0 up and each "
                "once, and not counts"
            )
    return [label for label, _ in by_column]
