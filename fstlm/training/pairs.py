"""Sentences with their sources, in batches of like length."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.units import START
from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints, padded
from fstlm.training.corpus import PADDING, Corpus, Window
from fstlm.training.recordings import Recordings

log = logging.getLogger(__name__)

LONGEST = 250  # units on either side; a batch's memory grows with the product of the two
BATCHES_SORTED_TOGETHER, FEWEST_POOLS = 50, 6


@dataclass(frozen=True)
class Pairs:
    """A window is a batch of whole sentences, and then their sources and those ones' lengths.

    Attributes:
        usable: the numbers of the pairs that are not too long.
    """

    text: Corpus
    sources: Corpus | Recordings
    usable: Ints

    @classmethod
    def of(cls, text: Corpus, sources: Corpus) -> "Pairs":
        if len(text) != len(sources):
            raise InputError(
                f"{sources.name}: has {len(sources)} lines, and {text.name} has {len(text)}"
            )
        usable = np.flatnonzero(np.maximum(text.lengths, sources.lengths) <= LONGEST)
        if not len(usable):
            raise InputError(f"{text.name}: every pair has a side of more than {LONGEST} units")
        if left := len(text) - len(usable):
            log.warning("%s: %d pairs of more than %d units are left out", text.name, left, LONGEST)
        return cls(text, sources, usable)

    @property
    def ratio(self) -> float:
        """The target units for each of the sources'."""
        return float(self.text.lengths.sum() / self.sources.lengths.sum())

    @property
    def digest(self) -> str:
        return self.text.digest + self.sources.digest

    def count_windows(self, batch: int, steps: int) -> int:
        return -(-len(self.usable) // batch)

    def windows(
        self, batch: int, steps: int, random: np.random.Generator | None
    ) -> Iterator[Window]:
        order = self.usable if random is None else random.permutation(self.usable)
        pool = min(batch * BATCHES_SORTED_TOGETHER, batch + len(order) // FEWEST_POOLS)
        pools = np.arange(len(order)) // (pool - pool % batch)
        sides = self.sources.lengths[order], self.text.lengths[order]
        order = order[np.lexsort((*sorted(sides, key=np.sum), pools))]
        firsts = np.arange(0, len(order), batch)
        for first in (random or np.random.default_rng(0)).permutation(firsts):
            yield self._window(order[first : first + batch], batch, random)

    def sentence_windows(self, batch: int, steps: int) -> Iterator[Window]:
        return self.windows(batch, steps, None)

    def _window(self, pairs: Ints, batch: int, random: np.random.Generator | None) -> Window:
        """A short batch is filled with pairs that do not count."""
        rows = np.resize(pairs, batch).tolist()
        targets = padded([self.text[row] for row in rows], PADDING)
        inputs = np.insert(targets[:-1].clip(0), 0, START, axis=0)
        targets[:, len(pairs) :] = PADDING
        sources: Sequence[NDArray[Any]] = [self.sources.take(row, random) for row in rows]
        return inputs, targets, padded(sources, 0), np.array([list(map(len, sources))], np.int32)


Examples = Corpus | Pairs
