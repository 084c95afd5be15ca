"""Files of sentences: plain, keyed as in Kaldi (`key words`), or sclite's trn (`words (key)`)."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from fstlm.errors import InputError
from fstlm.files import PathLike, name_of_file, read_lines
from fstlm.formats.numbering import as_token
from fstlm.lattice.symbols import NON_WORDS

log = logging.getLogger(__name__)

FEW = 10
LINE_NUMBER = re.compile("0|[1-9][0-9]*")
TRN = re.compile(r"(?P<words>.*)\((?P<key>[^\s()]+)(?: -?\d+)?\)")  # Sphinx adds a score


@dataclass(frozen=True)
class Sentences:
    """Each sentence's words, less marks such as `<s>`, and its key if the file has keys."""

    name: str
    texts: Sequence[str]
    keys: Sequence[str] | None = None

    @classmethod
    def parse(
        cls, name: str, lines: Sequence[str], keyed: bool | None, known: Collection[str] = ()
    ) -> "Sentences":
        """First words are taken for keys only if `keyed`, or if most are `known` keys."""
        filled = [line for line in map(str.strip, lines) if line]
        names = {each for key in known for each in _names(key)}
        leading = [(key, " ".join(words)) for key, *words in map(str.split, filled)]
        shared = dict(leading).keys() & names
        trn = [TRN.fullmatch(line) for line in filled if not line.startswith(";;")]
        if keyed is not False and trn and all(trn):
            pairs = [(match["key"], match["words"]) for match in trn if match]
            ids = dict(pairs).keys()
            if 2 * len(ids) > len(pairs) and len(ids & names) >= len(shared):
                return cls._of_pairs(name, pairs)
        # A few sentences may well start with their own line numbers.
        by_chance = len(shared) < FEW and all(map(LINE_NUMBER.fullmatch, shared))
        most = 2 * len(shared) > min(len(known), len(leading)) and not by_chance
        if keyed or (keyed is None and most):
            return cls._of_pairs(name, leading)
        return cls(name, [_words(line) for line in lines])

    @classmethod
    def read(cls, path: PathLike, keyed: bool | None, known: Collection[str] = ()) -> "Sentences":
        return cls.parse(name_of_file(path), list(read_lines(path)), keyed, known)

    @classmethod
    def _of_pairs(cls, name: str, pairs: Sequence[Sequence[str]]) -> "Sentences":
        keys = [key for key, _ in pairs]
        for key, count in Counter(keys).most_common(1):
            if count > 1:
                raise InputError(f"{name}: the key {key!r} is on {count} lines")
        return cls(name, [_words(text) for _, text in pairs], keys)

    def matched(self, keys: Sequence[str] | None, count: int, things: str) -> Sequence[str]:
        """The sentence of each of `count` things: by key if both have keys, else line for line."""
        texts = dict(zip(self.keys or (), self.texts, strict=False))
        wanted = [next((n for n in _names(key) if n in texts), key) for key in keys or ()]
        if texts.keys().isdisjoint(wanted):
            if len(self.texts) < count or any(self.texts[count:]):  # blank last lines are idle
                raise InputError(
                    f"{self.name}: has {len(self.texts)} lines, and there are {count} {things}"
                )
            if texts and wanted:
                log.warning(
                    "%s: no key is one of the %s', so they go line for line", self.name, things
                )
            return self.texts[:count]
        if missing := [key for key in wanted if key not in texts]:
            raise InputError(
                f"{self.name}: has no line for {len(missing)} of the {count} {things}, "
                f"such as {missing[0]!r}"
            )
        if unused := texts.keys() - wanted:
            log.warning(
                "%s: %d keys are not among the %s and are left out, such as %r",
                *(self.name, len(unused), things, min(unused)),
            )
        return [texts[key] for key in wanted]


def _names(key: str) -> tuple[str, str]:
    """HTK's key for an utterance is the path of its features."""
    return as_token(key), as_token(PurePosixPath(key).stem)


def _words(text: str) -> str:
    return " ".join(word for word in text.split() if word not in NON_WORDS)
