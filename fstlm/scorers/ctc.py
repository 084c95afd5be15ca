"""A speech model's CTC output as a Scorer, by prefix probabilities (Watanabe et al. 2017)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.encoding.units import END
from fstlm.lattice.arrays import Floats, Ints
from fstlm.networks.shape import BLANK
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.slots import Slots, grown

NEVER = -1e4  # as a log probability
LINK = np.dtype([("source", "i8"), ("places", "i8"), ("unit", "i8"), ("prefix", "f8")])


class CTCScorer(Scorer):
    """A state knows, for each time from 0 on, the log probability that its units have been said.

    That is in two parts, as the last thing heard is a unit or a blank. `prefix` is the log
    probability of all the strings that start with its units.

    Args:
        emissions: gives each source's log probabilities, [places, units].
    """

    reads = "audio"
    state_bytes = 2048  # for five seconds
    expensive = True
    recombines = False

    def __init__(
        self, encoding: AnyEncoding, emissions: Callable[[Sequence[Any]], list[Floats]]
    ) -> None:
        self.encoding, self._emissions_of = encoding, emissions
        self._clear()

    def _clear(self) -> None:
        self._links, self._said = np.zeros(0, LINK), np.zeros((0, 2, 1))
        self._emissions = np.zeros((0, len(self.encoding.units), 0))  # [sources, units, places]
        self._slots = Slots(self._links)

    def fork(self) -> "CTCScorer":
        return CTCScorer(self.encoding, self._emissions_of)

    def max_output_length(self, source: Any) -> int:
        return self.max_units

    def start(self) -> int:
        return int(self._start([np.zeros((1, len(self.encoding.units)))])[0])

    def start_from(self, sources: Sequence[Any]) -> Ints:
        return self._start(self._emissions_of(sources))

    def advance(self, states: Ints, units: Ints) -> Ints:
        ready, heard, prefixes = self._followed(states, units)
        by_unit = _kept_up(ready, heard)
        by_blank = _kept_up(by_unit[:, :-1], self._emissions[self._links["source"][states], BLANK])
        successors = self._allocate(len(states))
        self._links[successors] = self._links[states]
        self._links["unit"][successors], self._links["prefix"][successors] = units, prefixes
        self._said[successors] = np.stack((by_unit, by_blank), axis=1)
        return successors

    def cost(self, states: Ints, units: Ints) -> Floats:
        links = self._links[states]
        whole = np.logaddexp(*self._said[states, :, links["places"]].T)
        return links["prefix"] - np.where(units == END, whole, self._followed(states, units)[2])

    def release(self, states: Ints) -> None:
        self._slots.release(states)
        if not self._slots.in_use:
            self._clear()

    def _start(self, emissions: Sequence[Floats]) -> Ints:
        known, units, _ = self._emissions.shape
        longest = max(map(len, emissions))
        self._emissions = grown(self._emissions, known + len(emissions), units, longest)
        states = self._allocate(len(emissions))
        for source, (state, logs) in enumerate(zip(states, emissions, strict=True), known):
            self._emissions[source, :, : len(logs)] = logs.T
            self._links[state] = source, len(logs), BLANK, 0
            self._said[state, 0] = NEVER
            self._said[state, 1] = np.r_[0, self._emissions[source, BLANK].cumsum()]
        return states

    def _allocate(self, count: int) -> Ints:
        states = self._slots.allocate(count)
        self._said = grown(self._said, len(self._links), 2, self._emissions.shape[2] + 1)
        return states

    def _followed(self, states: Ints, units: Ints) -> tuple[Floats, Floats, Floats]:
        """For each place: that the unit may start there, and that it is heard. Then the prefix."""
        links, (by_unit, by_blank) = self._links[states], self._said[states, :, :-1].swapaxes(0, 1)
        is_repeat = (links["unit"] == units)[:, None]  # which needs a blank between the two
        ready = np.where(is_repeat, by_blank, np.logaddexp(by_unit, by_blank))
        heard = self._emissions[links["source"], units]
        starts = np.where(
            np.arange(heard.shape[1]) < links["places"][:, None], ready + heard, -np.inf
        )
        peak = starts.max(axis=1)
        return ready, heard, peak + np.log(np.exp(starts - peak[:, None]).sum(axis=1))


def _kept_up(ready: Floats, heard: Floats) -> Floats:
    """x with x[0] = 0 and x[t + 1] = (x[t] + ready[t]) × heard[t], all as logarithms."""
    totals = heard.cumsum(axis=1)
    found = totals + np.logaddexp.accumulate(ready - totals + heard, axis=1)
    return np.pad(found, [(0, 0), (1, 0)], constant_values=NEVER)
