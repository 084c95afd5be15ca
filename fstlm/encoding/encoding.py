"""An encoding: normalisation, then tokens to units. It is stored as a folder of plain files."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from itertools import chain, islice, product
from pathlib import Path

from fstlm.encoding.bpe import Merges
from fstlm.encoding.external import Codes, Pieces, read_vocabulary
from fstlm.encoding.grammar import Grammar
from fstlm.encoding.lexicon import Lexicon, Phonemes
from fstlm.encoding.normalisation import Normaliser
from fstlm.encoding.table import SpellingTable, WholeWords
from fstlm.encoding.units import MAX_VARIANTS, SPECIAL_UNITS, UNKNOWN, Speller, Variants
from fstlm.errors import InputError
from fstlm.files import PathLike, json_bytes, read_json, read_lines, write_folder

VERSION = 1
LISTED = "listed"  # the kind whose units a model's file lists; it is not stored
TABLES = "unk", "bpe-unk", "huffman", "huffman-repeat-all", "huffman-no-repeats"
SPELLERS: dict[str, Callable[[Iterable[Sequence[str]]], Speller]] = {
    **dict.fromkeys(("bpe", "bpe-poisson", "bpe-geometric", "char"), Merges.from_rows),
    **dict.fromkeys((*TABLES, "top-down", "bottom-up"), SpellingTable.from_rows),
    "phonemes": Phonemes.from_rows,
    "table": Lexicon.from_rows,
    "transducer": Grammar.from_rows,
    "codes": Codes.from_rows,
    "sentencepiece": Pieces.from_rows,
}


@dataclass(frozen=True)
class EncodingStats:
    """How well an encoding suits a text."""

    words: int = 0
    units: int = 0
    unknown_words: int = 0

    @classmethod
    def of(cls, spellings: Iterable[tuple[Sequence[int], int]]) -> "EncodingStats":
        """From each word's units and the number of times it occurs."""
        words = units = unknown_words = 0
        for spelling, count in spellings:
            words += count
            units += count * len(spelling)
            unknown_words += count * (UNKNOWN in spelling)
        return cls(words, units, unknown_words)

    def __add__(self, other: "EncodingStats") -> "EncodingStats":
        return EncodingStats(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def units_per_word(self) -> float:
        return self.units / max(self.words, 1)

    @property
    def unknown_rate(self) -> float:
        return self.unknown_words / max(self.words, 1)


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """Spells any word in a fixed set of units. Get one from `fstlm.learn` or `Encoding.load`.

    Attributes:
        kind: as `learn` takes it; or another tool's `codes` or `sentencepiece`.
        units: the units' names, by number. The first three are `<s>`, `</s>` and `<unk>`.
    """

    kind: str
    units: Sequence[str]
    normaliser: Normaliser
    speller: Speller
    fit: EncodingStats  # on the text that it was learned from

    def __repr__(self) -> str:
        return f"<Encoding {self.kind}, {len(self.units)} units, {self.normaliser.name}>"

    def spell(self, word: str) -> list[str]:
        """The names of a word's units."""
        return [self.units[unit] for unit in self.encode([word])[0]]

    def segment(self, words: Sequence[str]) -> list[str]:
        """The names of the words' units, with any unknown character left as it is."""
        tokens = chain.from_iterable(self.normaliser.tokens(words))
        return [name for token in tokens for name in self.speller.spell(token)]

    def encode(self, words: Sequence[str]) -> list[list[int]]:
        """The numbers of each word's units; of its usual spelling, if it has several."""
        return [self.encode_tokens(tokens) for tokens in self.normaliser.tokens(words)]

    def encode_tokens(self, tokens: Iterable[str]) -> list[int]:
        """The numbers of the units of tokens that are normalised already."""
        return self._numbered(map(self.speller.spell, tokens))

    @property
    def has_variants(self) -> bool:
        """Whether a word can have several spellings."""
        return isinstance(self.speller, Variants)

    def variants(self, words: Sequence[str]) -> list[list[list[int]]]:
        """For each word, the numbers of the units of each of its spellings."""
        if not isinstance(self.speller, Variants):
            return [[units] for units in self.encode(words)]
        choices = (product(*map(self.speller.variants, t)) for t in self.normaliser.tokens(words))
        return [list(map(self._numbered, islice(each, MAX_VARIANTS))) for each in choices]

    def _numbered(self, spellings: Iterable[Sequence[str]]) -> list[int]:
        return [self._numbers.get(name, UNKNOWN) for names in spellings for name in names]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.units) if number > UNKNOWN}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that decides how words are spelled."""
        digest = hashlib.sha256(self.normaliser.name.encode())
        for name, content in sorted(self._tables().items()):
            digest.update(b"\0%s\0%s" % (name.encode(), content))
        return digest.hexdigest()[:16]

    def _tables(self) -> dict[str, bytes]:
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
        """The content of the encoding's folder."""
        settings = {
            "version": VERSION,
            "kind": self.kind,
            "normalisation": self.normaliser.name,
            "fingerprint": self.fingerprint,
            "text": asdict(self.fit),
        }
        return {"encoding.json": json_bytes(settings), **self._tables()}

    def save(self, folder: PathLike) -> None:
        """Write the encoding into a folder, which must not hold a model."""
        if Path(folder, "model.json").exists():
            raise InputError(f"{folder}: holds a model, which needs its own encoding")
        write_folder(folder, self.files())

    @classmethod
    def of_whole_words(cls) -> "Encoding":
        """With no units yet, for a model that brings its own words."""
        return cls(LISTED, SPECIAL_UNITS, Normaliser.load("none"), WholeWords(), EncodingStats())

    @classmethod
    def load(cls, folder: PathLike) -> "Encoding":
        """Open the folder of an encoding or of a model, or the file of another tool's."""
        if Path(folder).is_file():
            kind, speller = read_vocabulary(folder)
            units = [*SPECIAL_UNITS, *speller.units([])]
            return cls(kind, units, Normaliser.load("none"), speller, EncodingStats())
        path = Path(folder, "encoding.json")
        if not Path(folder).is_dir():
            raise InputError(f"{folder}: not an encoding or model: there is no such folder or file")
        if not path.is_file():
            raise InputError(f"{folder}: not an encoding or model: it has no {path.name}")
        settings = read_json(path, VERSION)
        try:
            rows = filter(None, map(str.split, read_lines(path.with_name("spelling.tsv"))))
            encoding = cls(
                settings["kind"],
                " ".join(read_lines(path.with_name("units.txt"))).split(),
                Normaliser.load(settings["normalisation"], path.parent),
                SPELLERS[settings["kind"]](rows),
                EncodingStats(
                    **{name: int(count) for name, count in dict(settings["text"]).items()}
                ),
            )
            intact = encoding.fingerprint == settings["fingerprint"]
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{folder}: the encoding is damaged: {error!r}") from error
        if not intact:
            raise InputError(f"{folder}: the encoding's tables were changed after it was saved")
        return encoding
