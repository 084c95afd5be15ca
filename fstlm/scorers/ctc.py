"""A speech model's CTC output as a Scorer, by prefix probabilities (Watanabe et al. 2017)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.encoding.units import END
from fstlm.lattice.arrays import Floats, Ints
from fstlm.networks.shape import BLANK
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.slots import Slots, pad_to

LOG_ZERO = -1e4  # finite, so that differences of log probabilities are too
PREFIX = np.dtype(
    [
        ("source", "i8"),  # its row in the table of emissions
        ("frame_count", "i8"),  # of that source
        ("last_unit", "i8"),
        ("log_probability", "f8"),  # of all the strings that start with the prefix
    ]
)
NON_BLANK_END = 0  # the two rows of a state's forward variables
BLANK_END = 1


class CTCScorer(Scorer):
    """A scorer whose cost for a unit is the fall in the CTC prefix log probability.

    A state holds its prefix's forward variables: for each t from 0, the log probability that the
    first t frames emit exactly the prefix. There are two, for alignments that end in a non-blank
    and in a blank.

    Args:
        encoding: the model's encoding.
        emissions: a function that returns each source's log probabilities, [frames, units].
    """

    reads = "audio"
    state_bytes = 2048  # for five seconds of audio
    expensive = True
    recombines = False

    def __init__(
        self, encoding: AnyEncoding, emissions: Callable[[Sequence[Any]], list[Floats]]
    ) -> None:
        self.encoding = encoding
        self._emissions_of = emissions
        self._reset_tables()

    def _reset_tables(self) -> None:
        self._prefixes = np.zeros(0, PREFIX)
        self._forward = np.zeros((0, 2, 1))  # [states, 2, frames + 1]
        self._emissions = np.zeros((0, len(self.encoding.units), 0))  # [sources, units, frames]
        self._slots = Slots(self._prefixes)

    def fork(self) -> "CTCScorer":
        return CTCScorer(self.encoding, self._emissions_of)

    def max_output_length(self, source: Any) -> int:
        return self.max_units

    def start(self) -> int:
        one_frame = np.zeros((1, len(self.encoding.units)))
        return int(self._start_from_emissions([one_frame])[0])

    def start_from(self, sources: Sequence[Any]) -> Ints:
        return self._start_from_emissions(self._emissions_of(sources))

    def advance(self, states: Ints, units: Ints) -> Ints:
        entering, emitted, log_probabilities = self._extend(states, units)
        blanks = self._emissions[self._prefixes["source"][states], BLANK]
        non_blank_end = _forward_recursion(entering, emitted)
        blank_end = _forward_recursion(non_blank_end[:, :-1], blanks)

        successors = self._allocate(len(states))
        self._prefixes[successors] = self._prefixes[states]
        self._prefixes["last_unit"][successors] = units
        self._prefixes["log_probability"][successors] = log_probabilities
        self._forward[successors, NON_BLANK_END] = non_blank_end
        self._forward[successors, BLANK_END] = blank_end
        return successors

    def cost(self, states: Ints, units: Ints) -> Floats:
        prefixes = self._prefixes[states]
        non_blank_end, blank_end = self._forward[states, :, prefixes["frame_count"]].T
        as_whole_string = np.logaddexp(non_blank_end, blank_end)
        _, _, extended = self._extend(states, units)
        return prefixes["log_probability"] - np.where(units == END, as_whole_string, extended)

    def release(self, states: Ints) -> None:
        self._slots.release(states)
        if not self._slots.in_use:
            self._reset_tables()

    def _start_from_emissions(self, emissions: Sequence[Floats]) -> Ints:
        """Store the emissions of new sources, and return a state for each one's empty prefix."""
        stored_sources, unit_count, _ = self._emissions.shape
        source_count = stored_sources + len(emissions)
        longest = max(map(len, emissions))
        self._emissions = pad_to(self._emissions, source_count, unit_count, longest)
        states = self._allocate(len(emissions))
        new_sources = range(stored_sources, source_count)
        for source, state, frames in zip(new_sources, states, emissions, strict=True):
            self._emissions[source, :, : len(frames)] = frames.T
            self._prefixes[state] = source, len(frames), BLANK, 0
            self._forward[state, NON_BLANK_END] = LOG_ZERO
            self._forward[state, BLANK_END] = np.r_[0, self._emissions[source, BLANK].cumsum()]
        return states

    def _allocate(self, count: int) -> Ints:
        """Allocate states, with forward variables that are long enough for every source."""
        states = self._slots.allocate(count)
        self._forward = pad_to(self._forward, len(self._prefixes), 2, self._emissions.shape[2] + 1)
        return states

    def _extend(self, states: Ints, units: Ints) -> tuple[Floats, Floats, Floats]:
        """Return three log probabilities for each prefix followed by its unit.

        Returns:
            [states, frames], that the earlier frames emit the prefix and let the unit start here;
            [states, frames], that this frame emits the unit; and [states], the new prefix's.
        """
        prefixes = self._prefixes[states]
        non_blank_end, blank_end = self._forward[states, :, :-1].swapaxes(0, 1)
        is_repeat = (prefixes["last_unit"] == units)[:, None]  # which needs a blank between the two
        entering = np.where(is_repeat, blank_end, np.logaddexp(non_blank_end, blank_end))
        emitted = self._emissions[prefixes["source"], units]

        is_in_source = np.arange(emitted.shape[1]) < prefixes["frame_count"][:, None]
        starts_here = np.where(is_in_source, entering + emitted, -np.inf)
        peak = starts_here.max(axis=1)
        log_probabilities = peak + np.log(np.exp(starts_here - peak[:, None]).sum(axis=1))
        return entering, emitted, log_probabilities


def _forward_recursion(entering: Floats, emitted: Floats) -> Floats:
    """Solve x[0] = 0 and x[t + 1] = (x[t] + entering[t]) × emitted[t] for each row, with no loop.

    The arguments, [rows, frames], and the result, [rows, frames + 1], are logarithms.
    """
    cumulative = emitted.cumsum(axis=1)
    forward = cumulative + np.logaddexp.accumulate(entering - cumulative + emitted, axis=1)
    return np.pad(forward, [(0, 0), (1, 0)], constant_values=LOG_ZERO)
