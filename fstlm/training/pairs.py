"""Training data for MT and ASR: sentences with their sources, in batches of similar length."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.units import START, UNKNOWN
from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints, pad_sequences
from fstlm.training.corpus import PADDING, Corpus, Window
from fstlm.training.recordings import Recordings

log = logging.getLogger(__name__)

MAX_UNITS = 250  # on either side; a batch's memory grows with the product of the two lengths
# Pairs are sorted by length within buckets of the shuffled data, so that batches still vary.
MAX_BATCHES_PER_BUCKET = 50
MIN_BUCKETS = 6


@dataclass(frozen=True)
class Pairs:
    """Target sentences, each with its source sentence or recording.

    A window is a batch of whole sentences: the inputs, the targets, the sources and the sources'
    lengths. So the methods ignore `steps`, which they take in order to match `Corpus`.

    Attributes:
        targets: the sentences that the network predicts.
        sources: the source of each.
        usable: the indices of the pairs that are short enough to train on.
    """

    targets: Corpus
    sources: Corpus | Recordings
    usable: Ints

    @classmethod
    def from_parallel_text(cls, targets: Corpus, sources: Corpus) -> "Pairs":
        """Pair two texts line by line. Pairs that are too long are left out, with a warning."""
        if len(targets) != len(sources):
            raise InputError(
                f"{sources.name}: has {len(sources)} lines, and {targets.name} has {len(targets)}; "
                "they must match line for line"
            )
        usable = np.flatnonzero(np.maximum(targets.lengths, sources.lengths) <= MAX_UNITS)
        if not len(usable):
            raise InputError(
                f"{targets.name}: every pair has a side of more than {MAX_UNITS} units"
            )
        too_long = len(targets) - len(usable)
        if too_long:
            log.warning(
                "%s: %d pairs of more than %d units are left out", targets.name, too_long, MAX_UNITS
            )
        return cls(targets, sources, usable)

    @property
    def length_ratio(self) -> float:
        """The number of target units per source unit."""
        return float(self.targets.lengths.sum() / self.sources.lengths.sum())

    @property
    def word_count(self) -> int:
        """The number of target words in the usable pairs, with each sentence's end as one."""
        return int(self.targets.sentence_words[self.usable].sum())

    @property
    def unit_count(self) -> int:
        """The number of target units in the usable pairs."""
        return int(self.targets.lengths[self.usable].sum())

    @property
    def unknown_count(self) -> int:
        """How often `<unk>` occurs in the targets of the usable pairs."""
        left_out = np.setdiff1d(np.arange(len(self.targets)), self.usable, assume_unique=True)
        in_left_out = sum(int((self.targets[pair] == UNKNOWN).sum()) for pair in left_out)
        return self.targets.unknown_count - in_left_out

    @property
    def digest(self) -> str:
        """The digests of both sides, joined."""
        return self.targets.digest + self.sources.digest

    def count_windows(self, batch: int, steps: int) -> int:
        """Return the number of windows in an epoch."""
        return math.ceil(len(self.usable) / batch)

    def windows(
        self, batch: int, steps: int, random: np.random.Generator | None
    ) -> Iterator[Window]:
        """Yield an epoch's batches. With no `random`: in a fixed order, and not augmented."""
        order = self.usable if random is None else random.permutation(self.usable)
        order = self._sort_within_buckets(order, batch)
        batch_starts = np.arange(0, len(order), batch)
        batch_shuffler = random or np.random.default_rng(0)
        for start in batch_shuffler.permutation(batch_starts):
            yield self._window(order[start : start + batch], batch, random)

    def sentence_windows(self, batch: int, steps: int) -> Iterator[Window]:
        """Yield windows for evaluation, which are the same on every call."""
        return self.windows(batch, steps, None)

    def _sort_within_buckets(self, pairs: Ints, batch: int) -> Ints:
        """Cut `pairs` into buckets of whole batches, and sort each bucket by length.

        The side that is longer in total is the main sort key, since it has more padding to save.
        """
        bucket_size = min(batch * MAX_BATCHES_PER_BUCKET, batch + len(pairs) // MIN_BUCKETS)
        bucket_size -= bucket_size % batch
        buckets = np.arange(len(pairs)) // bucket_size
        lengths = self.sources.lengths[pairs], self.targets.lengths[pairs]
        shorter_side, longer_side = sorted(lengths, key=np.sum)
        return pairs[np.lexsort((shorter_side, longer_side, buckets))]

    def _window(self, pairs: Ints, batch: int, random: np.random.Generator | None) -> Window:
        """Pad pairs into a window. A short batch is filled with repeats that do not count."""
        rows = np.resize(pairs, batch).tolist()
        targets = pad_sequences([self.targets[row] for row in rows], PADDING)
        inputs = np.insert(targets[:-1].clip(0), 0, START, axis=0)
        targets[:, len(pairs) :] = PADDING
        sources: Sequence[NDArray[Any]] = [self.sources.encoder_input(row, random) for row in rows]
        source_lengths = np.array([[len(source) for source in sources]], np.int32)
        return inputs, targets, pad_sequences(sources, 0), source_lengths


Dataset = Corpus | Pairs
