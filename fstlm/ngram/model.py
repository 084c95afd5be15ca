"""A back-off n-gram model: opening it from any kind of file, building it, and saving it."""

import logging
import mmap
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike, is_device, name_of_file, reading, writing
from fstlm.lattice.arrays import Floats, Ints
from fstlm.ngram import kenlm_file, ngram_file
from fstlm.ngram.arpa import BLOCK_BYTES, read_arpa, with_unknown_word
from fstlm.ngram.arpa_writing import write_arpa
from fstlm.ngram.fields import BLANKS
from fstlm.ngram.kenlm_lookup import KenlmTables
from fstlm.ngram.lookup import NgramTables, score_sentences, score_word, score_words
from fstlm.ngram.trie import EMPTY_STATE, Section, Trie, TrieBuilder
from fstlm.ngram.vocabulary import (
    END_WORD,
    START_WORD,
    UNKNOWN_WORDS,
    UNLISTED,
    Vocabulary,
    to_bytes,
)
from fstlm.stream import Stream

log = logging.getLogger(__name__)

MAGICS = ngram_file.MAGIC, kenlm_file.MAGIC
KENLM_UNKNOWN_ID = 0


class NgramModel:
    """A back-off n-gram model, from an ARPA file, a `.ngram` file, a KenLM binary or arrays.

    Threads may share one. It can be pickled, which copies its tables; its states are valid only in
    the copy that gave them.

    Attributes:
        tables: the argument of `fstlm.ngram.lookup.score_word`.
        vocabulary: the mapping from words to IDs.
        counts: the number of n-grams of each order.
        order: the length of the longest n-grams.
        unknown_id: the ID of the unknown word, which every model has.
        start_id: the ID of `<s>`. In a model without it, the unknown word stands in, as in KenLM.
        end_id: the ID of `</s>`, likewise.
        start_state: the state at the start of a sentence, after `<s>`.
        empty_state: the state with no history, where words have their unigram costs.
        is_kenlm: whether it is a KenLM binary.
        is_arpa: whether it was parsed from an ARPA file.
    """

    empty_state = EMPTY_STATE
    is_arpa = False

    def __init__(
        self, vocabulary: Vocabulary, tables: Trie | KenlmTables, counts: Sequence[int]
    ) -> None:
        """Wrap finished tables. Use `load` or `from_sections` to get them."""
        self.tables = NgramTables.of(vocabulary.size, tables)
        self.vocabulary = vocabulary
        self.counts = list(counts)
        self.order = len(counts)
        self.is_kenlm = isinstance(tables, KenlmTables)
        self._kenlm_content = memoryview(b"")

        start_id, end_id, *unknown_ids = vocabulary.find([START_WORD, END_WORD, *UNKNOWN_WORDS])
        listed_unknown_ids = [word for word in unknown_ids if word != UNLISTED]
        if not self.is_kenlm and not listed_unknown_ids:
            raise InputError("is damaged: it has no unknown word")
        self.unknown_id = KENLM_UNKNOWN_ID if self.is_kenlm else int(listed_unknown_ids[0])
        self.start_id = self.unknown_id if start_id == UNLISTED else int(start_id)
        self.end_id = self.unknown_id if end_id == UNLISTED else int(end_id)
        _, self.start_state = score_word(self.tables, EMPTY_STATE, self.start_id)

    @classmethod
    def load(cls, path: PathLike) -> "NgramModel":
        """Open an ARPA file, a `.ngram` file or a KenLM binary, as its content shows it to be.

        The last two are mapped into memory, unless they are compressed or come through a pipe.

        Raises:
            InputError: if the file cannot be read, is none of these, or is damaged.
        """
        name = name_of_file(path)
        with reading(path) as stream:
            if stream.peek(max(map(len, MAGICS))).startswith(MAGICS):
                model = cls._unpack(_map(path) or _read_all(stream))
            else:
                model = cls(*read_arpa(stream, name))
                model.is_arpa = True
        marks = {START_WORD: model.start_id, END_WORD: model.end_id}
        if missing := [mark for mark, word in marks.items() if word == model.unknown_id]:
            log.warning("%s: has no %s; its unknown word stands in", name, " or ".join(missing))
        return model

    @classmethod
    def _unpack(cls, content: bytes | memoryview) -> "NgramModel":
        """Open the content of a `.ngram` file or a KenLM binary, without copying it."""
        content = memoryview(content)
        if content[: len(ngram_file.MAGIC)] == ngram_file.MAGIC:
            return cls(*ngram_file.unpack_ngram_file(content))
        model = cls(*kenlm_file.unpack_kenlm_file(content))
        model._kenlm_content = content
        return model

    def __reduce__(self) -> tuple[Callable[[bytes], "NgramModel"], tuple[bytes]]:
        parts = [self._kenlm_content] if self.is_kenlm else self._pack()
        return NgramModel._unpack, (b"".join(parts),)

    @classmethod
    def from_sections(cls, words: Sequence[str], sections: Sequence[Section]) -> "NgramModel":
        """Build a model from arrays. It is fastest if the n-grams are sorted by their word IDs.

        Args:
            words: the distinct words, by ID. `<unk>` is added if there is no unknown word.
            sections: the n-grams of each order from 1 up, with a unigram for every word.

        Raises:
            InputError: if a word is empty or has a blank in it, the words and the unigrams do not
                match, or there are too many n-grams.
        """
        spellings = list(map(to_bytes, words))
        for word, spelling in zip(words, spellings, strict=True):
            if not spelling or spelling.translate(None, BLANKS) != spelling:
                raise InputError(f"an n-gram model cannot have the word {word!r}")
        unigram_ids = np.sort(sections[0].words[:, 0])
        if len(set(words)) < len(words) or not np.array_equal(unigram_ids, np.arange(len(words))):
            raise InputError("a model's words must be distinct, and have one unigram each")
        vocabulary, unigrams = with_unknown_word(spellings, sections[0])
        builder = TrieBuilder()
        for section in (unigrams, *sections[1:]):
            builder.add_order(section.blocks())
        return cls(vocabulary, *builder.finish())

    @property
    def words(self) -> list[str]:
        """The words by ID, decoded on first use. Bytes that are not UTF-8 are lone surrogates.

        Raises:
            InputError: for a KenLM binary that was built without them. `word_ids` still works.
        """
        return self.vocabulary.words

    @property
    def has_words(self) -> bool:
        """Whether `words` is available."""
        return self.vocabulary.text is not None

    def word_ids(self, words: Sequence[str]) -> Ints:
        """Return each word's ID, matched by its bytes and else in NFC. An OOV has `unknown_id`."""
        ids = self.vocabulary.find(words)
        return np.where(ids == UNLISTED, self.unknown_id, ids)

    def score(self, states: Ints, word_ids: Ints) -> tuple[Floats, Ints]:
        """Return -ln P(word | state) and the next state for each pair.

        Raises:
            InputError: if a cost is read from a damaged part of a KenLM binary and is no number.
        """
        # Copies have the one Numba type, even of read-only arrays or slices.
        states, word_ids = np.array([states, word_ids], np.int64)
        costs, next_states = score_words(self.tables, states, word_ids)
        return _check_costs(costs), next_states

    def score_sentences(self, word_ids: Ints, bounds: Ints) -> Floats:
        """Return the cost of each sentence `word_ids[bounds[i] : bounds[i + 1]]`, with its end."""
        start_and_end = self.start_state, self.end_id
        return _check_costs(score_sentences(self.tables, start_and_end, word_ids, bounds))

    def unigram_costs(self) -> Floats:
        """Return -ln P(word) with no history, by word ID."""
        word_ids = np.arange(self.vocabulary.size)
        return self.score(np.full_like(word_ids, EMPTY_STATE), word_ids)[0]

    def sections(self) -> list[Section]:
        """List the n-grams of each order, with any histories that the file lacked.

        Unigrams are in the order of their IDs. The arrays may be read-only.

        Raises:
            InputError: for a KenLM probing binary, which holds only their hashes.
        """
        if self.is_kenlm:
            return kenlm_file.kenlm_sections(self.tables.kenlm)
        return self.tables.trie.sections(self.counts)

    def save(self, path: PathLike) -> None:
        """Write the model in the form that the file's name gives.

        Args:
            path: a name that ends in `.ngram`, or in `.arpa` and any suffix for compression. With
                `-`, a pipe or a device, the model is written there as ARPA.

        Raises:
            InputError: if the name is none of these, the file cannot be written, or the model is a
                KenLM binary whose words or n-grams cannot be listed.
        """
        as_ngram = is_ngram_name(path)
        model = self.with_own_tables()
        with writing(path) as file:
            if as_ngram:
                file.writelines(model._pack())
            else:
                write_arpa(file, model.vocabulary, model.sections())

    def with_own_tables(self) -> "NgramModel":
        """Return the model in a `Trie`. A KenLM binary is copied, less any unused copies of words.

        Raises:
            InputError: for a KenLM binary whose words or n-grams cannot be listed.
        """
        if not self.is_kenlm:
            return self
        unigrams, *others = self.sections()
        is_used = self.word_ids(self.words) == np.arange(self.vocabulary.size)
        new_ids = (np.cumsum(is_used) - 1).astype(np.int32)
        sections = [
            section._replace(words=new_ids[section.words])
            for section in (unigrams.take(is_used), *others)
        ]
        return NgramModel.from_sections(list(compress(self.words, is_used)), sections)

    def _pack(self) -> list[memoryview]:
        return ngram_file.pack_ngram_file(self.vocabulary, self.tables.trie, self.counts)


def is_ngram_name(path: PathLike) -> bool:
    """Return whether `NgramModel.save` writes this path as `.ngram` and not as ARPA.

    Raises:
        InputError: if it would write neither. Call this to check a name before a long job.
    """
    name = Path(path).name.lower()
    if name.endswith(".ngram"):
        return True
    is_arpa = name.endswith((".arpa", ".arpa.gz", ".arpa.bz2", ".arpa.xz", ".arpa.zst"))
    if not (is_arpa or os.fspath(path) == "-" or is_device(path)):
        raise InputError(
            f"{name_of_file(path)}: an n-gram model's name must end in .ngram or .arpa, which "
            ".gz, .bz2, .xz or .zst may follow"
        )
    return False


def _check_costs(costs: Floats) -> Floats:
    if not np.isfinite(costs).all():
        raise InputError("the n-gram model's file is damaged: a probability is not a number")
    return costs


def _map(path: PathLike) -> memoryview | None:
    """Map a file into memory. Return None if it cannot be mapped, or is compressed."""
    if os.fspath(path) != "-" and Path(path).is_file():
        with suppress(OSError), Path(path).open("rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if mapping[: max(map(len, MAGICS))].startswith(MAGICS):
                return memoryview(mapping)
    return None


def _read_all(stream: Stream) -> memoryview:
    content = bytearray()
    while not stream.at_end():
        content += stream.take_up_to(BLOCK_BYTES)
    return memoryview(content)
