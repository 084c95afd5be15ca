"""What training minimises: the softmax's cost, or a stand-in that needs few of its units."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Floats
from fstlm.networks.backend import ops
from fstlm.networks.network import Network, Tensor
from fstlm.training.corpus import PADDING, Window

SELF_NORMALISATION = 0.1  # Devlin's α
FLATTENING = 0.4  # BlackOut's α
IMPOSSIBLE = -1e9  # as a logit


class Sample(NamedTuple):
    """The units that all of a window's targets are set against, which came of so many draws."""

    units: NDArray[np.int32]
    draws: np.float32


class Softmax:
    """-ln P(target), by the true normaliser.

    Args:
        frequencies: each unit's share of the text, above 0.
        size: of a sample.
    """

    def __init__(self, frequencies: Floats, size: int) -> None:
        self.frequencies, self.size = frequencies, size

    def sampled(
        self, windows: Iterable[Window], random: np.random.Generator
    ) -> Iterator[tuple[Window, Sample]]:
        return ((window, _sample([], 0)) for window in windows)

    def losses(self, network: Network, features: Tensor, targets: Tensor, sample: Sample) -> Tensor:
        """[n], from features [n, features] and targets [n]."""
        return costs_of(network, features, targets)


class SelfNormalised(Softmax):
    """Devlin et al. (2014): the softmax's cost, plus α (ln Z)²."""

    def losses(self, network: Network, features: Tensor, targets: Tensor, sample: Sample) -> Tensor:
        costs = costs_of(network, features, targets)
        log_normalisers = costs + network.own_logits(features, targets)
        return costs + SELF_NORMALISATION * ops.square(log_normalisers)


class Sampled(Softmax):
    """Sets each target against a sample. Every logit is less the log of its unit's proposal Q."""

    counts_target_in_sample = False

    def losses(self, network: Network, features: Tensor, targets: Tensor, sample: Sample) -> Tensor:
        units, proposal = ops.maximum(sample.units, 0), ops.log(self.proposal(sample.draws))
        right = network.own_logits(features, targets) - ops.take(proposal, targets)
        offsets = ops.where(sample.units == PADDING, -IMPOSSIBLE, ops.take(proposal, units))
        wrong = network.logits(features, units) - offsets
        if not self.counts_target_in_sample:
            wrong = ops.where(targets[:, None] == units, IMPOSSIBLE, wrong)
        return self.contrast(right, wrong)

    @abstractmethod
    def proposal(self, draws: Tensor) -> Tensor:
        """[units]"""

    @abstractmethod
    def contrast(self, right: Tensor, wrong: Tensor) -> Tensor:
        """[n], from the targets' logits [n] and the sample's [n, size]."""


class Importance(Sampled):
    """Jean et al. (2015): the text is cut into runs, and a run's softmax is over its own units.

    Their Q is uniform. Here it is a unit's chance of being in a run, for otherwise a rare unit is
    learned as if it were in every run.
    """

    def sampled(
        self, windows: Iterable[Window], random: np.random.Generator
    ) -> Iterator[tuple[Window, Sample]]:
        for run, units in _partitions(windows, self.size):
            room = self.size if len(units) <= self.size else 1 << len(units).bit_length()
            padded = [*sorted(units), *[PADDING] * (room - len(units))]  # so that shapes are few
            sample = _sample(padded, sum(int((each[1] != PADDING).sum()) for each in run))
            yield from ((window, sample) for window in run)

    def proposal(self, draws: Tensor) -> Tensor:
        return -ops.expm1(draws * np.log1p(-self.frequencies).astype(np.float32))

    def contrast(self, right: Tensor, wrong: Tensor) -> Tensor:
        return ops.softplus(ops.logsumexp(wrong, axis=1) - right)


class Drawn(Sampled):
    """Each window has a new sample, drawn by a power of the units' frequencies."""

    power = 1.0

    def __init__(self, frequencies: Floats, size: int) -> None:
        super().__init__(frequencies**self.power / (frequencies**self.power).sum(), size)

    def sampled(
        self, windows: Iterable[Window], random: np.random.Generator
    ) -> Iterator[tuple[Window, Sample]]:
        for window in windows:
            units = random.choice(len(self.frequencies), self.size, p=self.frequencies)
            yield window, _sample(units, self.size)

    def proposal(self, draws: Tensor) -> Tensor:
        return draws * self.frequencies.astype(np.float32)


class BlackOut(Drawn):
    """Ji et al. (2016): -ln P(target) - Σ ln(1 - P(unit)), by a softmax over these alone."""

    power = FLATTENING

    def contrast(self, right: Tensor, wrong: Tensor) -> Tensor:
        total = ops.logaddexp(right, ops.logsumexp(wrong, axis=1))
        shares = ops.exp(wrong - total[:, None]) * (1 - 1e-6)  # so that none is 1
        return total - right - ops.sum(ops.log1p(-shares), axis=1)


class NoiseContrastive(Drawn):
    """Mnih and Teh (2012): the cost of telling the target from unigram noise, with Z taken as 1."""

    counts_target_in_sample = True

    def contrast(self, right: Tensor, wrong: Tensor) -> Tensor:
        return ops.softplus(-right) + ops.sum(ops.softplus(wrong), axis=1)


OBJECTIVES = {
    "softmax": Softmax,
    "importance": Importance,
    "blackout": BlackOut,
    "nce": NoiseContrastive,
    "self-normalised": SelfNormalised,
}


def costs_of(network: Network, features: Tensor, targets: Tensor) -> Tensor:
    return ops.sparse_categorical_crossentropy(targets, network.logits(features), from_logits=True)


def _sample(units: Iterable[int], draws: int) -> Sample:
    return Sample(np.fromiter(units, np.int32), np.float32(draws))


def _partitions(windows: Iterable[Window], size: int) -> Iterator[tuple[list[Window], set[int]]]:
    """Runs of windows with at most `size` distinct targets; one that has more goes alone."""
    run, units = list[Window](), set[int]()
    for window in windows:
        own = set(window[1].ravel().tolist()) - {PADDING}
        if run and (len(units | own) > size or len(run) == size):
            yield run, units
            run, units = [], set()
        run.append(window)
        units |= own
    yield run, units
