"""A back-off n-gram model as a Scorer, with an encoding whose units are the model's words."""

import hashlib
import logging
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, islice
from typing import Any

import numpy as np

from fstlm.encoding.encoding import LISTED_KIND, Encoding, EncodingStats
from fstlm.encoding.normalisation import Normaliser
from fstlm.encoding.table import WholeWords
from fstlm.encoding.units import END, SPECIAL_UNITS, UNKNOWN
from fstlm.errors import InputError
from fstlm.files import PathLike, name_of_file
from fstlm.lattice.arrays import Flags, Floats, Ints
from fstlm.lattice.symbols import NON_WORDS
from fstlm.lattice.words import split_text
from fstlm.ngram.fields import BLANKS, Fields
from fstlm.ngram.model import NgramModel
from fstlm.ngram.vocabulary import UNLISTED, to_bytes, to_text
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.unknown import UnknownRule

log = logging.getLogger(__name__)

LARGE_ARPA_NGRAMS = 2_000_000  # about a second's reading
WORD = re.compile(f"[^{BLANKS.decode()}]+")
MARKERS = frozenset(map(to_bytes, NON_WORDS))
NOT_PRINTABLE_ASCII = re.compile(rb"[^!-~]")

_advised_files: set[str] = set()


class NgramUnits(Sequence[str]):
    """The special units, and then a model's other words, which are decoded only if they are read.

    The words of a KenLM binary that holds only their hashes are named `<word1>`, `<word2>`...

    Attributes:
        vocabulary: the model's.
        word_ids: [units], each unit's word ID.
    """

    def __init__(self, model: NgramModel) -> None:
        self.vocabulary = model.vocabulary
        special_ids = [model.start_id, model.end_id, model.unknown_id]
        other_ids = np.delete(np.arange(model.vocabulary.size), special_ids)
        self.word_ids: Ints = np.r_[special_ids, other_ids]
        # No word spells a special unit. The last element is the one that `UNLISTED` indexes.
        self._unit_of_word = np.full(model.vocabulary.size + 1, UNKNOWN)
        self._unit_of_word[other_ids] = np.arange(len(SPECIAL_UNITS), len(self.word_ids))
        self._is_listed: dict[str, bool] = {}

    def __len__(self) -> int:
        return len(self.word_ids)

    def __getitem__(self, index: Any) -> Any:
        return self._names[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __contains__(self, name: Any) -> bool:
        if self.vocabulary.text is not None and not _has_space(name):
            return name in self._name_set
        if name not in self._is_listed:
            self._is_listed[name] = self.find([name])[0] != UNKNOWN
        return self._is_listed[name]

    @cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self._names)

    @cached_property
    def _names(self) -> list[str]:
        other_ids = self.word_ids[len(SPECIAL_UNITS) :].tolist()
        if self.vocabulary.text is None:
            return [*SPECIAL_UNITS, *(f"<word{word_id}>" for word_id in other_ids)]
        words = self.vocabulary.words
        return [*SPECIAL_UNITS, *(words[word_id] for word_id in other_ids)]

    def find(self, names: Sequence[str]) -> Ints:
        """Return the unit with each name, or `UNKNOWN`."""
        return self._unit_of_word[self.vocabulary.find(names)]


@dataclass(frozen=True, eq=False, repr=False)
class NgramEncoding(Encoding):
    """An encoding that looks units up in a model's vocabulary, with no dictionary of its own."""

    units: NgramUnits

    @property
    def is_plain(self) -> bool:
        """Whether words are looked up just as they are."""
        return isinstance(self.speller, WholeWords) and self.normaliser.name == "none"

    @property
    def listed_words(self) -> Collection[str]:
        return self.units if isinstance(self.speller, WholeWords) else ()

    def encode(self, words: Sequence[str]) -> list[list[int]]:
        spell = self.speller.spell
        spellings = [list(chain(*map(spell, tokens))) for tokens in self._tokens(words)]
        units = iter(self._to_ids(spellings))  # one look-up for all is much faster
        return [list(islice(units, len(names))) for names in spellings]

    def _tokens(self, words: Sequence[str]) -> list[list[str]]:
        if not self.is_plain:
            return super()._tokens(words)
        return [
            split_text(word, self.units) if _has_space(word) and word not in self.units else [word]
            for word in words
        ]

    def _to_ids(self, spellings: Iterable[Sequence[str]]) -> list[int]:
        return self.units.find(list(chain.from_iterable(spellings))).tolist()

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the normalisation, the spellings and the model's vocabulary."""
        spelling = Encoding(self.kind, SPECIAL_UNITS, self.normaliser, self.speller, self.fit)
        digest = hashlib.sha256(spelling.fingerprint.encode() + self.units.vocabulary.digest())
        return digest.hexdigest()[:16]


class NgramScorer(Scorer):
    """The scorer of a back-off n-gram model. Its handles are the model's states.

    Args:
        model: the n-grams.
        encoding: how words are turned into the model's tokens. By default they are its tokens.

    Attributes:
        model: the `NgramModel`. `encoding.units.word_ids` converts units to its word IDs.
    """

    encoding: NgramEncoding
    unknown = 0.0
    recombines = True

    def __init__(self, model: NgramModel, encoding: Encoding | None = None) -> None:
        self.model = model
        encoding = encoding or Encoding.of_whole_words()
        self.encoding = NgramEncoding(
            LISTED_KIND, NgramUnits(model), encoding.normaliser, encoding.speller, encoding.fit
        )

    def start(self) -> int:
        return self.model.start_state

    def advance(self, states: Ints, units: Ints) -> Ints:
        _, next_states = self.model.score(states, self.encoding.units.word_ids[units])
        return np.where(units == END, self.model.start_state, next_states)

    def cost(self, states: Ints, units: Ints) -> Floats:
        return self.model.score(states, self.encoding.units.word_ids[units])[0]

    def fork(self) -> "NgramScorer":
        return self

    def save(self, path: PathLike) -> None:
        """Write the n-grams to a file. It names the encoding, if any, but does not hold it.

        Args:
            path: a name that ends in `.ngram`, or in `.arpa` and any suffix for compression.

        Raises:
            InputError: if the name is neither, the file cannot be written, or the model is a KenLM
                binary whose words or n-grams cannot be listed.
        """
        self.model.save(path)

    def score_text(
        self, sentences: Sequence[str], unknown: UnknownRule
    ) -> tuple[Floats, EncodingStats]:
        """Return the cost of each sentence, and the counts of their words.

        This needs a plain encoding. The text is split and looked up as bytes, all at once. Only
        a word that is not found so, and may be a marker or have another form, is decoded.
        """
        lines = [sentence.replace("\n", " ") for sentence in sentences]
        fields, line_ends = Fields.split(to_bytes("\n".join([*lines, ""])))
        bounds = np.append(0, line_ends)

        word_ids = self.model.vocabulary.find_exact(fields)
        is_skipped = self._is_marker.take(word_ids)
        unlisted = np.flatnonzero(word_ids == UNLISTED)
        word_ids[unlisted] = self.model.unknown_id
        strings = fields.take(unlisted).strings()
        if NOT_PRINTABLE_ASCII.search(b"".join(strings)) or not MARKERS.isdisjoint(strings):
            words = list(map(to_text, strings))
            found = self.model.vocabulary.find(words)
            if any(map(_has_space, compress(words, found == UNLISTED))):
                return self.score_text(list(map(self._respaced, sentences)), unknown)
            word_ids[unlisted] = np.where(found == UNLISTED, self.model.unknown_id, found)
            is_skipped[unlisted] = [string in MARKERS for string in strings]

        word_count = len(word_ids) - np.count_nonzero(is_skipped)
        unknowns = np.flatnonzero(~is_skipped & (word_ids == self.model.unknown_id))
        if unknown == "free":
            is_skipped[unknowns] = True
        skipped_before = np.searchsorted(np.flatnonzero(is_skipped), bounds)
        costs = self.model.score_sentences(word_ids[~is_skipped], bounds - skipped_before)
        if unknown != "free":
            costs += unknown * np.diff(np.searchsorted(unknowns, bounds))
        return costs, EncodingStats(int(word_count), int(word_count), len(unknowns))

    def _respaced(self, sentence: str) -> str:
        """Put plain spaces for any other white space, except within the words that are listed."""
        words = WORD.findall(sentence)
        return " ".join(w if w in self.encoding.units else " ".join(w.split()) for w in words)

    @cached_property
    def _is_marker(self) -> Flags:
        """Whether each word ID is a marker's, such as `<s>`. `UNLISTED` indexes a last False."""
        is_marker = np.zeros(self.model.vocabulary.size + 1, np.bool_)
        is_marker[self.model.vocabulary.find(list(NON_WORDS))] = True
        is_marker[UNLISTED] = False
        return is_marker


def _has_space(word: str) -> bool:
    """Return whether a word is empty or has white space of any kind, such as U+00A0."""
    return word.split() != [word]


def open_ngram(path: str, encoding: str | None = None, normalise: str | None = None) -> NgramScorer:
    """Open any n-gram file. The optional arguments are the options of its description."""
    model_encoding = Encoding.of_whole_words() if encoding is None else Encoding.load(encoding)
    normaliser = model_encoding.normaliser if normalise is None else Normaliser.load(normalise)
    model = NgramModel.load(path)
    if encoding is not None or normalise != "none":
        _check_encoding(path, model, None if encoding is None else model_encoding)
    if model.is_arpa and sum(model.counts) >= LARGE_ARPA_NGRAMS and path not in _advised_files:
        _advised_files.add(path)
        log.warning(
            "%s is a large ARPA file; it would open at once, and workers would share it, after: "
            "fstlm ngram %s -o LM.ngram",
            name_of_file(path),
            shlex.quote(name_of_file(path)),
        )
    return NgramScorer(model, replace(model_encoding, normaliser=normaliser))


def _check_encoding(path: str, model: NgramModel, encoding: Encoding | None) -> None:
    """Raise InputError if a model records that it needs another encoding than this."""
    needed = model.vocabulary.encoding_fingerprint
    if needed and encoding is None:
        raise InputError(
            f"{name_of_file(path)}: its n-grams are of the units of the encoding {needed}; add "
            ",encoding=ENCODING to its name, or ,normalise=none if the input is already in units"
        )
    if needed and encoding and encoding.fingerprint != needed:
        raise InputError(
            f"{name_of_file(path)}: was estimated with the encoding {needed}, and the one given is "
            f"{encoding.fingerprint}"
        )
