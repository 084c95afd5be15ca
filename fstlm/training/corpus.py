"""An encoded text on disk, and the windows of it that the network trains on."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.encoding import Encoding
from fstlm.encoding.text import read_sentences
from fstlm.encoding.units import END, START, UNKNOWN
from fstlm.errors import InputError
from fstlm.files import Paths, as_list, replacing

SENTENCES_AT_ONCE = 20_000
PADDING = -1
FRESH_START = 7  # in order, one sentence in so many is read with no context, as a first one is

Window = tuple[NDArray[Any], ...]  # inputs, targets, and any source; all [steps, batch, ...]


@dataclass(frozen=True)
class Corpus:
    """Sentences as units, each closed by `</s>`, in a memory-mapped file.

    Attributes:
        bounds: [sentences + 1], where each sentence starts, and the last one ends.
        words: their number, with one more for the end of each sentence.
        counts: how often each unit occurs.
    """

    name: str
    units: NDArray[np.int32]
    bounds: NDArray[np.int64]
    words: int
    counts: NDArray[np.int64]
    digest: str

    @classmethod
    def encode(
        cls,
        texts: Paths,
        encoding: Encoding,
        path: Path,
        backward: bool = False,
        blanks: bool = False,
    ) -> "Corpus":
        """Stream texts into the file at `path`. Blank lines are left out, unless `blanks`."""
        texts = as_list(texts)
        sentences = (words for words in read_sentences(texts) if words or blanks)
        return cls.of(", ".join(map(str, texts)), sentences, encoding, path, backward)

    @classmethod
    def of(
        cls, name: str, lines: Iterable[list[str]], encoding: Encoding, path: Path, backward: bool
    ) -> "Corpus":
        """A word with several spellings takes them in turn."""
        sentences = (words[::-1] if backward else words for words in lines)
        spellings: dict[str, Iterator[list[int]]] = {"</s>": cycle([[END]])}
        ends, digest = [np.zeros(1, np.int64)], hashlib.sha256()
        words, counts = 0, np.zeros(len(encoding.units), np.int64)
        with replacing(path) as scratch, scratch.open("wb") as stream:
            while block := [w for s in islice(sentences, SENTENCES_AT_ONCE) for w in (*s, "</s>")]:
                new = list({word for word in block if word not in spellings})
                spellings.update(zip(new, map(cycle, encoding.variants(new)), strict=True))
                spelled = map(next, map(spellings.__getitem__, block))
                units = np.fromiter(chain.from_iterable(spelled), "i4")
                ends.append(ends[-1][-1] + 1 + np.flatnonzero(units == END))
                words += len(block)
                counts += np.bincount(units, minlength=len(counts))
                digest.update(units.data)
                stream.write(units.data)
        if not words:
            raise InputError(f"{name}: holds no sentence")
        mapped = np.memmap(path, np.int32, "r")
        return cls(name, mapped, np.concatenate(ends), words, counts, digest.hexdigest())

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, sentence: int) -> NDArray[np.int32]:
        return self.units[self.bounds[sentence] : self.bounds[sentence + 1]]

    def take(self, sentence: int, random: np.random.Generator | None) -> NDArray[np.int32]:
        """As a source. Unlike a recording, it is the same each time."""
        return self[sentence]

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.bounds)

    @property
    def text(self) -> "Corpus":
        """What is predicted."""
        return self

    @property
    def unknown(self) -> int:
        return int(self.counts[UNKNOWN])

    @property
    def frequencies(self) -> NDArray[np.float64]:
        """Each unit's share of the text, with half a count added so that none is 0."""
        return (self.counts + 0.5) / (self.counts + 0.5).sum()

    def count_windows(self, batch: int, steps: int) -> int:
        return -(-len(self.units) // (batch * steps))

    def windows(
        self, batch: int, steps: int, random: np.random.Generator | None
    ) -> Iterator[Window]:
        """Inputs and targets, [steps, batch], that hold each unit as a target once.

        The sentences are shuffled, joined, and cut into `batch` rows; each window goes on where
        the last one stopped. Targets past the end of the text are `PADDING`. Before a
        sentence the input is `<s>`. With no `random` the sentences keep their order, and that input
        is mostly `</s>`, which asks for the memory to be kept.
        """
        order = (random.permutation if random else np.arange)(len(self))
        ends = np.cumsum(self.lengths[order])
        shift = self.bounds[order + 1] - ends  # from a place in the shuffled text to the file
        count = self.count_windows(batch, steps)
        grid = np.arange(-1, steps)[:, None] + np.arange(batch) * count * steps
        for window in range(count):
            wanted = grid + window * steps
            places = wanted % len(self.units)
            units = self.units[places + shift[np.searchsorted(ends, places, "right")]]
            inputs, targets = _window(units, wanted < len(self.units))
            if random is None:
                inputs[(inputs == START) & (places[1:] % FRESH_START > 0)] = END
            yield inputs, targets

    def sentence_windows(self, batch: int, steps: int) -> Iterator[Window]:
        """As `windows`, but no sentence is cut between rows, so the costs are exact."""
        shares = np.linspace(0, len(self.units), batch + 1)
        cuts = self.bounds[np.searchsorted(self.bounds, shares)]
        for first in range(0, np.diff(cuts).max(), steps):
            wanted = np.arange(first - 1, first + steps)[:, None] + cuts[:-1]
            yield _window(self.units[wanted % len(self.units)], wanted < cuts[1:])


def _window(units: NDArray[np.int32], inside: NDArray[np.bool_]) -> Window:
    """From [steps + 1, batch] units, and whether each is within its row's share of the text."""
    return np.where(units[:-1] == END, START, units[:-1]), np.where(inside, units, PADDING)[1:]
