"""Files of sentences: plain, keyed as in Kaldi (`key words`), or sclite's trn (`words (key)`)."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fstlm.errors import InputError
from fstlm.files import PathLike, name_of_file, read_lines
from fstlm.formats.numbering import as_token
from fstlm.lattice.symbols import NON_WORDS

log = logging.getLogger(__name__)

TRN = re.compile(r"(?:(?P<words>.*)\s)?\((?P<key>[^\s()]+)(?: -?\d+)?\)")  # Sphinx adds a score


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
        trn = [match for match in map(TRN.fullmatch, filled) if match]
        if keyed is not False and filled and len(trn) == len(filled):
            pairs = [(match["key"], match["words"] or "") for match in trn]
            if keyed or len(dict(pairs)) > len(pairs) / 2:
                return cls._of_pairs(name, pairs)
        pairs = [(key, " ".join(words)) for key, *words in map(str.split, filled)]
        shared = len({key for key, _ in pairs} & set(map(as_token, known)))
        if keyed or (keyed is None and 2 * shared > min(len(known), len(pairs))):
            return cls._of_pairs(name, pairs)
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
        wanted = [as_token(key) for key in keys or ()]
        if texts.keys().isdisjoint(wanted):
            if len(self.texts) != count:
                raise InputError(
                    f"{self.name}: has {len(self.texts)} lines, and there are {count} {things}"
                )
            if texts and wanted:
                log.warning(
                    "%s: no key is one of the %s', so they go line for line", self.name, things
                )
            return self.texts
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


def _words(text: str) -> str:
    return " ".join(word for word in text.split() if word not in NON_WORDS)
