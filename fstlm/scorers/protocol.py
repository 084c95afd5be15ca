"""All that a search knows about a model."""

from typing import Protocol

from fstlm.lattice.arrays import Floats, Ints


class Scorer(Protocol):
    """A batched language model with no cursor: a state's handle stands for a history.

    A sentence ends with the unit `</s>`, so the cost of ending is the cost of that unit.
    """

    @property
    def state_bytes(self) -> int:
        """The memory that one state holds until it is released."""

    def start(self) -> int:
        """A new handle for the empty history."""

    def advance(self, states: Ints, units: Ints) -> Ints:
        """New handles for each history followed by its unit. The old ones stay valid."""

    def cost(self, states: Ints, units: Ints) -> Floats:
        """-ln P(unit | history) for each pair."""

    def release(self, states: Ints) -> None:
        """Give back handles that will not be used again."""

    def fork(self) -> "Scorer":
        """A scorer for the same model with states of its own, which another thread can use."""
