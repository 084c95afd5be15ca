"""What the scorers of fstlm's own networks share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import fastmath_kernel
from fstlm.networks.backend import ops, tf
from fstlm.networks.kinds import network_of
from fstlm.networks.network import SAFE_NORMALISER, Tensor
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.slots import Slots
from fstlm.scorers.trained import TrainedNetwork

MAX_ROWS = 1024  # more rows in a step are no faster
MAX_LOGITS = 2**23


def compiled(function: Callable[..., Any], *arguments: Sequence[Any]) -> Callable[..., Any]:
    """As a graph. Each argument is given as its type and then its sizes, None for any."""
    signature = (tf.TensorSpec(sizes, dtype) for dtype, *sizes in arguments)
    return tf.function(function, autograph=False).get_concrete_function(*signature)


class RecurrentScorer(Scorer):
    """A state is a row of three tables: the memory, the softmax's input and its log normaliser.

    So a cost is one dot product, and no row of the softmax is kept.

    Args:
        normaliser: a constant to stand for the log normaliser.
    """

    expensive = True
    recombines = False

    def __init__(self, model: TrainedNetwork, normaliser: float | None = None) -> None:
        self.encoding, self.backward, self._model = model.encoding, model.backward, model
        self._constant = normaliser
        network = self._network = network_of(model.shape, model.parameters)
        logits = model.shape.units if normaliser is None else 1
        self._rows = max(1, min(MAX_ROWS, MAX_LOGITS // logits))
        self._vectors = ops.convert_to_numpy(network.output_vectors)
        self._bias = ops.convert_to_numpy(network.named["output_bias"])
        self.state_bytes = 4 * (network.memory_size + self._vectors.shape[1] + 1)
        self._clear()

    def _clear(self, *further_tables: NDArray[Any]) -> None:
        self._memory = np.zeros((0, self._network.memory_size), np.float32)
        self._features = np.zeros((0, self._vectors.shape[1]), np.float32)
        self._normalisers = np.zeros(0, np.float32)
        self._slots = Slots(self._memory, self._features, self._normalisers, *further_tables)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (replace(self._model), self._constant)  # without its cached scorer

    def fork(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._clear()
        return twin

    def unnormalised(self) -> Self | None:
        usual = self._model.usual_normaliser
        return None if usual is None else type(self)(self._model, usual)

    def advance(self, states: Ints, units: Ints) -> Ints:
        successors = self._slots.allocate(len(states))
        for rows in self._batches(states):
            self._compute(states[rows], units[rows], successors[rows])
        return successors

    def cost(self, states: Ints, units: Ints) -> Floats:
        logits = _dots(self._features, states, self._vectors, units)
        return self._normalisers[states] - logits - self._bias[units]

    def release(self, states: Ints) -> None:
        self._slots.release(states)

    def top_units(self, states: Ints, count: int) -> tuple[Ints, Floats]:
        count, parts = min(count, len(self._bias)), []
        for rows in np.array_split(states, -(-len(states) * len(self._bias) // MAX_LOGITS)):
            logits = tf.matmul(
                self._features[self._in_few_sizes(rows)], self._vectors, transpose_b=True
            )
            best = tf.math.top_k(logits + self._bias, count)
            parts.append([np.asarray(each)[: len(rows)] for each in best])
        logits, units = map(np.concatenate, zip(*parts, strict=True))
        return units.astype(np.int64), self._normalisers[states, None].astype(np.float64) - logits

    def _batches(self, states: Ints) -> list[Ints]:
        """The places of the states to compute together."""
        return np.split(np.arange(len(states)), range(self._rows, len(states), self._rows))

    @abstractmethod
    def _run(self, states: Ints, units: Ints) -> Sequence[Tensor]:
        """The network's step, which gives a row for each table."""

    def _store(self, states: Ints, results: Sequence[NDArray[Any]]) -> None:
        self._memory[states], self._features[states], self._normalisers[states] = results

    def _compute(self, states: Ints, units: Ints, successors: Ints) -> None:
        if not len(states):
            return
        results = self._run(self._in_few_sizes(states), self._in_few_sizes(units))
        self._store(successors, [np.asarray(result)[: len(states)] for result in results])
        for state in successors[~(np.abs(self._normalisers[successors]) < SAFE_NORMALISER)]:
            logits = self._vectors @ self._features[state] + self._bias
            self._normalisers[state] = np.logaddexp.reduce(logits.astype(np.float64))

    def _in_few_sizes(self, rows: Ints) -> Ints:
        """With a few repeated, since TensorFlow prepares and keeps a kernel for each shape."""
        grain = 1 << max(0, len(rows).bit_length() - 5)
        return np.resize(rows, -(-len(rows) // grain) * grain)


@fastmath_kernel
def _dots(
    left: NDArray[np.float32], rows: Ints, right: NDArray[np.float32], others: Ints
) -> Floats:
    """The products of pairs of rows, which are not copied."""
    products = np.empty(len(rows))
    for pair in range(len(rows)):
        one, other, total = left[rows[pair]], right[others[pair]], np.float32(0)
        for column in range(len(one)):
            total += one[column] * other[column]
        products[pair] = total
    return products
