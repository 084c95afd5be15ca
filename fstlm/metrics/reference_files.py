"""Files of references, matched to the hypotheses or lattices that they are for."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fstlm.errors import InputError, error_context
from fstlm.files import Paths, as_list, name_of_file, read_lines
from fstlm.formats.references import Sentences
from fstlm.formats.sclite import ALTERNATION, OPTIONAL_WORD, expand_alternatives

log = logging.getLogger(__name__)

MIN_LINES_TO_SUSPECT_KEYS = 5  # in fewer lines, only first words like `utt1` are suspected
POSSIBLE_KEY = re.compile(r".*[\d_-].*")
OBVIOUS_KEY = re.compile(r"(?=.*\d).*[A-Za-z_].*")
KEY_ADVICE = "give --keyed, and hypotheses with keys, as `--output-format kaldi` writes them"


class MatchedReferences(NamedTuple):
    """The references of each hypothesis or lattice.

    Attributes:
        expanded: every sentence that they stand for, with sclite's alternatives expanded.
        written: one from each file, as it stands there.
    """

    expanded: list[Sequence[str]]
    written: list[Sequence[str]]


class ReferenceFiles:
    """The files that hold a test set's references. Its length is the number of files.

    Args:
        paths: one file, or one for each of a sentence's references.
        keyed: as for `evaluate`.
    """

    def __init__(self, paths: Paths, keyed: bool | None) -> None:
        self._keyed = keyed
        self._lines: dict[str, list[str]] = {}  # by the file's name
        seen = set()
        for path in as_list(paths):
            if Path(path).resolve() in seen:
                log.warning("%s: is given twice as references, and counts once", name_of_file(path))
            else:
                seen.add(Path(path).resolve())
                self._lines[name_of_file(path)] = list(read_lines(path))

    def __len__(self) -> int:
        return len(self._lines)

    def all_keys(self) -> list[str]:
        """Return the keys of those files that are seen to have keys without the hypotheses."""
        files = (Sentences.parse(name, lines, self._keyed) for name, lines in self._lines.items())
        return [key for sentences in files for key in sentences.keys or ()]

    def of_lattices(self, keys: Sequence[str], subset: bool) -> MatchedReferences:
        """Return the references of the lattice with each key. `subset` is as for `evaluate`."""
        return self._match(keys, len(keys), "lattices", subset)

    def of_hypotheses(self, hypotheses: Sentences, subset: bool) -> list[Sequence[str]]:
        """Return the references of each hypothesis. `subset` is as for `evaluate`."""
        references, _ = self._match(hypotheses.keys, len(hypotheses.texts), "hypotheses", subset)
        if hypotheses.is_sclite and any(map(ALTERNATION.search, hypotheses.texts)):
            log.warning("%s: alternatives in hypotheses are scored as words", hypotheses.name)
        if self._keyed is None and hypotheses.keys is None:
            first_references = [alternatives[0] for alternatives in references]
            if _start_with_keys(hypotheses.texts) or _start_alike(
                hypotheses.texts, first_references
            ):
                log.warning("every line's first word is scored; if those are keys, give --keyed")
        return references

    def _match(
        self, keys: Sequence[str] | None, count: int, noun: str, subset: bool
    ) -> MatchedReferences:
        """Return all references of each item. The arguments are those of `Sentences.match_to`."""
        references: list[list[str]] = [[] for _ in range(count)]
        texts_by_file = []
        for name, lines in self._lines.items():
            sentences = Sentences.parse(name, lines, self._keyed, keys or ())
            texts = sentences.match_to(keys, count, noun, subset)
            texts_by_file.append(texts)
            self._warn_of_misreading(sentences, lines)
            for text, item_references in zip(texts, references, strict=True):
                if sentences.is_sclite:
                    with error_context(f"{name}: the reference {text[:40]!r}"):
                        item_references += expand_alternatives(text)
                else:
                    item_references.append(text)
        if not self._lines or not count:
            raise InputError(f"there are no {noun} with references")
        written: list[Sequence[str]] = list(zip(*texts_by_file, strict=True))
        return MatchedReferences(list(map(tuple, references)), written)

    def _warn_of_misreading(self, sentences: Sentences, lines: Sequence[str]) -> None:
        """Warn if some of what is scored as a file's words may be meant as something else."""
        name = sentences.name
        if sentences.is_sclite:
            if optional := OPTIONAL_WORD.search("\n".join(sentences.texts)):
                log.warning(
                    "%s: words such as %s are scored as they stand; to make one optional, write "
                    "{ word / @ }",
                    name,
                    optional[0],
                )
        elif self._keyed is None and sentences.keys is None and _start_with_keys(sentences.texts):
            log.warning("%s: every first word is scored; if those are keys, %s", name, KEY_ADVICE)
        elif _have_columns(lines, has_keys=sentences.keys is not None):
            log.warning(
                "%s: tabs are read as spaces; if they separate references, give a file for each",
                name,
            )


def _first_words(texts: Sequence[str]) -> list[str]:
    return [text.partition(" ")[0] for text in texts]


def _start_with_keys(texts: Sequence[str]) -> bool:
    """Return whether the first words are all distinct, and all look like utterance ids."""
    first_words = [word for word in _first_words(texts) if word]
    pattern = POSSIBLE_KEY if len(first_words) >= MIN_LINES_TO_SUSPECT_KEYS else OBVIOUS_KEY
    are_distinct = 0 < len(first_words) == len(set(first_words))
    return are_distinct and all(map(pattern.fullmatch, first_words))


def _start_alike(hypotheses: Sequence[str], references: Sequence[str]) -> bool:
    """Return whether the first words are all distinct, and the same set on both sides."""
    first_words = set(_first_words(hypotheses))
    if len(hypotheses) < MIN_LINES_TO_SUSPECT_KEYS or len(first_words) < len(hypotheses):
        return False
    return first_words == set(_first_words(references))


def _have_columns(lines: Sequence[str], has_keys: bool) -> bool:
    """Return whether most lines have a tab between their words, not counting one after a key."""
    texts = ["".join(line.split(None, 1)[1:]) if has_keys else line for line in lines if line]
    return 2 * sum("\t" in text for text in texts) > len(texts)
