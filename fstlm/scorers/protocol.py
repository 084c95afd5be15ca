"""All that a search knows about a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.lattice.arrays import Floats, Ints
from fstlm.scorers.unknown import UNKNOWN_COST, UnknownRule


class Scorer(ABC):
    """A batched language model with no cursor. Subclass it to rescore with a model of your own.

    A history is known by a *handle*, a whole number from 0 up that the scorer chooses. Hypotheses
    with equal handles are taken to have equal futures, and are recombined. Handles and units come
    in NumPy arrays of one length. A unit is a place in `encoding.units`, where 1 is `</s>`: its
    cost is that of ending, and what is read after it is the next sentence of a context.

    Attributes:
        encoding: how the model spells words.
        state_bytes: the memory that a handle holds until it is released. If it is above 0, each
            prefix is scored only once. 0 says that the model is as cheap to ask as a table.
        backward: whether it reads a sentence's words from the last to the first.
        unknown: what is added to its cost for `<unk>`, unless the user says otherwise.
        reads: `text` or `audio` if it is conditioned on a source, and then has `start_from`.
    """

    encoding: AnyEncoding
    state_bytes: int = 0
    backward: bool = False
    unknown: UnknownRule = UNKNOWN_COST
    reads: str | None = None

    # For a Transformer: a state needs those before it, and there is a limit to their number.
    needs_ancestors: bool = False
    max_units: int = 2**31
    source_bytes: int = 0  # that a source holds, if that is much

    @abstractmethod
    def start(self) -> int:
        """A handle for the empty history."""

    @abstractmethod
    def advance(self, states: Ints, units: Ints) -> Ints:
        """Handles for each history followed by its unit. The old ones stay valid."""

    @abstractmethod
    def cost(self, states: Ints, units: Ints) -> Floats:
        """-ln P(unit | history) for each pair. It must be finite."""

    def release(self, states: Ints) -> None:  # noqa: B027
        """Take back handles that will not be used again."""

    def fork(self) -> "Scorer | None":
        """A scorer for the same model that another thread can use at the same time, if any."""
        return None

    def unnormalised(self) -> "Scorer | None":
        """A faster scorer for the same model that takes its normaliser as constant, if any."""
        return None

    def start_from(self, sources: Sequence[Any]) -> Ints:
        """A handle for the empty history of each source. It is released last of its line."""
        raise NotImplementedError

    def max_output_length(self, source: Any) -> int:
        """The most units to decode for a source. Raises `InputError` for one it cannot read."""
        return 3 * len(source) + 10

    def top_units(self, states: Ints, count: int) -> tuple[Ints, Floats]:
        """The cheapest next units and their costs, [states, at most count] each."""
        units = np.arange(len(self.encoding.units))
        costs = np.array([self.cost(np.full_like(units, state), units) for state in states])
        best = np.argsort(costs, axis=1, kind="stable")[:, :count]
        return best, np.take_along_axis(costs, best, axis=1)


@runtime_checkable
class AttentionModel(Protocol):
    """The scorer of one of fstlm's own attention models."""

    def attention(self, states: Ints) -> Floats:
        """[states, places], for the next unit. It is 0 beyond a state's own source."""

    def places(self, source: Any) -> Sequence[str]:
        """A label for each place."""

    def at_temperature(self, temperature: float) -> Scorer:
        """For the same model, with its logits divided by that."""

    def ctc(self) -> Scorer | None:
        """For the same model's CTC output, if that was trained."""
