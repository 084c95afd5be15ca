"""The public Encoding, which normalises words and spells them, and its folder of plain files."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

from fstlm.encoding.bpe import Merges
from fstlm.encoding.external import BpeCodes, SentencePieceModel, read_vocabulary
from fstlm.encoding.grammar import Grammar
from fstlm.encoding.lexicon import Lexicon, Phonemes
from fstlm.encoding.normalisation import Normaliser
from fstlm.encoding.table import SpellingTable, WholeWords
from fstlm.encoding.units import MAX_VARIANTS, SPECIAL_UNITS, UNKNOWN, Speller, VariantSpeller
from fstlm.errors import InputError
from fstlm.files import PathLike, json_bytes, read_json, read_lines, write_folder
from fstlm.lattice.words import split_text

VERSION = 1  # of the folder's format

# The kind of an encoding whose units are listed in a model's own file. It is never stored.
LISTED_KIND = "listed"

# For each kind of encoding, the function that loads its speller from the rows of spelling.tsv.
SPELLER_LOADERS: dict[str, Callable[[Iterable[Sequence[str]]], Speller]] = {
    "bpe": Merges.from_rows,
    "bpe-poisson": Merges.from_rows,
    "bpe-geometric": Merges.from_rows,
    "char": Merges.from_rows,
    "unk": SpellingTable.from_rows,
    "bpe-unk": SpellingTable.from_rows,
    "huffman": SpellingTable.from_rows,
    "huffman-repeat-all": SpellingTable.from_rows,
    "huffman-no-repeats": SpellingTable.from_rows,
    "top-down": SpellingTable.from_rows,
    "bottom-up": SpellingTable.from_rows,
    "phonemes": Phonemes.from_rows,
    "table": Lexicon.from_rows,
    "transducer": Grammar.from_rows,
    "codes": BpeCodes.from_rows,
    "sentencepiece": SentencePieceModel.from_rows,
}


@dataclass(frozen=True)
class EncodingStats:
    """Counts that show how well an encoding suits a text. They can be summed with `+`.

    Attributes:
        words: the number of words.
        units: the total number of units in their spellings.
        unknown_words: the number of OOV words, whose spelling includes `<unk>`.
    """

    words: int = 0
    units: int = 0
    unknown_words: int = 0

    @classmethod
    def of(cls, spellings: Iterable[tuple[Sequence[int], int]]) -> "EncodingStats":
        """Sum the counts over pairs of a word's unit IDs and the number of times it occurs."""
        words = units = unknown_words = 0
        for spelling, count in spellings:
            words += count
            units += count * len(spelling)
            if UNKNOWN in spelling:
                unknown_words += count
        return cls(words, units, unknown_words)

    def __add__(self, other: "EncodingStats") -> "EncodingStats":
        return EncodingStats(
            self.words + other.words,
            self.units + other.units,
            self.unknown_words + other.unknown_words,
        )

    @property
    def units_per_word(self) -> float:
        """The mean number of units in a word."""
        return self.units / max(self.words, 1)

    @property
    def unknown_rate(self) -> float:
        """The OOV rate, from 0 to 1."""
        return self.unknown_words / max(self.words, 1)


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """A mapping from any word to a sequence of units from a fixed vocabulary, such as BPE's.

    Get one from `fstlm.learn`, from `Encoding.load` or from a model's `encoding` attribute.

    A word is encoded in two steps. It is first normalised into one or more *tokens*, for example
    by folding its case. Each token is then *spelled* in *units*, which are what a language model
    predicts: subwords, characters, phonemes or whole words. What cannot be spelled becomes the
    unit `<unk>`. An encoding need not be reversible, because output keeps the lattice's own words.

    Examples:
        ```python
        encoding = fstlm.learn("train.txt", "char")
        encoding.spell("Haus")  # ['h', 'a', 'u', 's', '</w>']
        encoding.save("characters")
        ```

    Attributes:
        kind: the method's name as `fstlm.learn` takes it, such as `bpe`, `char` or `phonemes`. For
            another tool's vocabulary it is `codes` (subword-nmt, fastBPE) or `sentencepiece`.
        units: the name of each unit, indexed by its ID. The first three are `<s>`, `</s>` and
            `<unk>`.
        normaliser: the step that turns words into tokens.
        speller: the step that turns tokens into units.
        fit: the counts of words, units and OOV words in the text that it was learned from.
    """

    kind: str
    units: Sequence[str]
    normaliser: Normaliser
    speller: Speller
    fit: EncodingStats

    def __repr__(self) -> str:
        return f"<Encoding {self.kind}, {len(self.units)} units, {self.normaliser.name}>"

    def spell(self, word: str) -> list[str]:
        """Normalise a word and split it into units.

        Args:
            word: the word, as a lattice or text has it.

        Returns:
            The names of its units, with `<unk>` for what cannot be spelled. If the word has several
            spellings, such as pronunciations, this is the first.

        Raises:
            InputError: if the encoding is a transducer that has a cycle for this word.
        """
        (unit_ids,) = self.encode([word])
        return [self.units[unit_id] for unit_id in unit_ids]

    def segment(self, words: Sequence[str]) -> list[str]:
        """Return the unit names of a sentence. An OOV character is kept, not made `<unk>`."""
        tokens = chain.from_iterable(self._tokens(words))
        return [name for token in tokens for name in self.speller.spell(token)]

    def encode(self, words: Sequence[str]) -> list[list[int]]:
        """Normalise words and convert them to unit IDs.

        One call with many words is much faster than a call for each.

        Args:
            words: the words, as a lattice or text has them.

        Returns:
            A list of IDs for each word. They index `units`, and no `<s>` or `</s>` is added. If a
            word has several spellings, this is the first.

        Raises:
            InputError: if the encoding is a transducer that has a cycle for one of the words.
        """
        return [self.encode_tokens(tokens) for tokens in self._tokens(words)]

    def _tokens(self, words: Sequence[str]) -> list[list[str]]:
        """Return each word's tokens. A word that a word-level model lists is one token."""
        texts = self.normaliser.rewrite(words)
        listed = self.listed_words
        if listed and self.normaliser.name == "none":
            pairs = zip(words, texts, strict=True)
            texts = [word if word in listed else text for word, text in pairs]
        return [[text] if text in listed else split_text(text, listed) for text in texts]

    @property
    def listed_words(self) -> Collection[str]:
        """The vocabulary of a word-level n-gram model, and nothing for any other encoding."""
        return self._unit_ids if isinstance(self.speller, WholeWords) else ()

    def encode_tokens(self, tokens: Iterable[str]) -> list[int]:
        """Return the unit IDs of a sequence of tokens that are already normalised."""
        return self._to_ids(map(self.speller.spell, tokens))

    @property
    def has_variants(self) -> bool:
        """Whether a word can have several spellings."""
        return isinstance(self.speller, VariantSpeller)

    def variants(self, words: Sequence[str]) -> list[list[list[int]]]:
        """Return up to `MAX_VARIANTS` spellings of each word, as unit IDs, the usual one first."""
        if not isinstance(self.speller, VariantSpeller):
            return [[unit_ids] for unit_ids in self.encode(words)]
        variants = []
        for tokens in self._tokens(words):
            token_variants = [self.speller.variants(token) for token in tokens]
            combinations = islice(product(*token_variants), MAX_VARIANTS)
            variants.append([self._to_ids(spellings) for spellings in combinations])
        return variants

    def _to_ids(self, spellings: Iterable[Sequence[str]]) -> list[int]:
        """Concatenate the spellings of a word's tokens, and convert the unit names to IDs."""
        return [self._unit_ids.get(name, UNKNOWN) for names in spellings for name in names]

    @cached_property
    def _unit_ids(self) -> dict[str, int]:
        """The ID of each unit name. The special units are left out, so no word can spell them."""
        return {name: unit_id for unit_id, name in enumerate(self.units) if unit_id > UNKNOWN}

    @cached_property
    def fingerprint(self) -> str:
        """A digest, in 16 hexadecimal digits, of the normalisation, the units and the spellings.

        Encodings with the same fingerprint give every word the same units. Subword lattices and
        mapping transducers store it, so that using one with another encoding is an error.
        """
        digest = hashlib.sha256(self.normaliser.name.encode())
        for name, content in sorted(self._table_files().items()):
            digest.update(b"\0%s\0%s" % (name.encode(), content))
        return digest.hexdigest()[:16]

    def _table_files(self) -> dict[str, bytes]:
        """Return the content of each tab-separated file in the encoding's folder, by file name."""
        tables = {
            "units.txt": [[unit] for unit in self.units],
            "spelling.tsv": self.speller.rows(),
            **self.normaliser.files(),
        }
        return {
            name: "".join("\t".join(row) + "\n" for row in rows).encode()
            for name, rows in tables.items()
        }

    def files(self) -> dict[str, bytes]:
        """Return the content of every file in the encoding's folder, by file name."""
        settings = {
            "version": VERSION,
            "kind": self.kind,
            "normalisation": self.normaliser.name,
            "fingerprint": self.fingerprint,
            "text": asdict(self.fit),
        }
        return {"encoding.json": json_bytes(settings), **self._table_files()}

    def save(self, folder: PathLike) -> None:
        """Write the encoding to a folder of plain-text files, which `Encoding.load` opens.

        Args:
            folder: the folder, which is created if need be.

        Raises:
            InputError: if the folder holds a model, whose encoding must not be replaced, or cannot
                be written.
        """
        if Path(folder, "model.json").exists():
            raise InputError(
                f"{folder}: holds a model, whose encoding must not be replaced; "
                "choose another folder"
            )
        write_folder(folder, self.files())

    @classmethod
    def of_whole_words(cls) -> "Encoding":
        """Return a word-level encoding with only the special units. A model adds its own words."""
        return cls(
            LISTED_KIND, SPECIAL_UNITS, Normaliser.load("none"), WholeWords(), EncodingStats()
        )

    @classmethod
    def load(cls, folder: PathLike) -> "Encoding":
        """Open a saved encoding, a model's encoding or another tool's vocabulary.

        Args:
            folder: a folder that `save` or `fstlm learn` wrote, or a model's folder. It may also be
                a file: the BPE codes of subword-nmt or fastBPE, or a SentencePiece model. Those
                segment words as their own tools do, with no further normalisation.

        Returns:
            The encoding.

        Raises:
            InputError: if the path does not hold an encoding, or its files are damaged or were
                edited after it was saved. Also if a SentencePiece model is given and has no
                dummy prefix, or the `sentencepiece` extra is not installed.
        """
        if Path(folder).is_file():
            kind, speller = read_vocabulary(folder)
            units = [*SPECIAL_UNITS, *speller.units([])]
            return cls(kind, units, Normaliser.load("none"), speller, EncodingStats())
        if not Path(folder).is_dir():
            raise InputError(f"{folder}: not an encoding or model: there is no such folder or file")
        settings_path = Path(folder, "encoding.json")
        if not settings_path.is_file():
            raise InputError(f"{folder}: not an encoding or model: it has no {settings_path.name}")
        settings = read_json(settings_path, VERSION)
        try:
            encoding = cls._read_tables(Path(folder), settings)
            is_intact = encoding.fingerprint == settings["fingerprint"]
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{folder}: the encoding is damaged: {error!r}") from error
        if not is_intact:
            raise InputError(f"{folder}: the encoding's tables were changed after it was saved")
        return encoding

    @classmethod
    def _read_tables(cls, folder: Path, settings: dict[str, Any]) -> "Encoding":
        """Build an encoding from the tables in its folder and the content of its encoding.json."""
        kind = settings["kind"]
        units = split_text(" ".join(read_lines(folder / "units.txt")))
        normaliser = Normaliser.load(settings["normalisation"], folder)
        rows = map(split_text, read_lines(folder / "spelling.tsv"))
        speller = SPELLER_LOADERS[kind](row for row in rows if row)
        counts = {name: int(count) for name, count in dict(settings["text"]).items()}
        return cls(kind, units, normaliser, speller, EncodingStats(**counts))
