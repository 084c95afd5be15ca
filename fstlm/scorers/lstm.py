"""The LSTM as a Scorer."""

import copy

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.units import END, START
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import loose_kernel
from fstlm.networks.backend import ops, tf
from fstlm.networks.lstm import SAFE_NORMALISER, LSTMNetwork
from fstlm.scorers.model import Model
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.slots import Slots

MOST_ROWS = 1024  # more rows in a step are no faster
MOST_LOGITS = 2**23


class LSTMScorer(Scorer):
    """A state is a row of three tables: the memory, the softmax's input and its log normaliser.

    So a cost is one dot product, and no row of the softmax is kept.

    Args:
        normaliser: a constant to stand for the log normaliser.
    """

    def __init__(self, model: Model, normaliser: float | None = None) -> None:
        self.encoding, self.backward, self._model = model.encoding, model.backward, model
        network = LSTMNetwork(model.shape, model.parameters)
        signature = tf.TensorSpec([None, network.memory_size]), tf.TensorSpec([None], tf.int64)
        step = tf.function(network.stepper(normaliser), autograph=False)
        self._step, self._network = step.get_concrete_function(*signature), network
        logits = model.shape.units if normaliser is None else 1
        self._rows = max(1, min(MOST_ROWS, MOST_LOGITS // logits))
        self._vectors = ops.convert_to_numpy(network.output_vectors)
        self._bias = ops.convert_to_numpy(network.named["output_bias"])
        self.state_bytes = 4 * (network.memory_size + self._vectors.shape[1] + 1)
        self._clear()

    def _clear(self) -> None:
        self._memory = np.zeros((0, self._network.memory_size), np.float32)
        self._features = np.zeros((0, self._vectors.shape[1]), np.float32)
        self._normalisers = np.zeros(0, np.float32)
        self._slots = Slots(self._memory, self._features, self._normalisers)

    def fork(self) -> "LSTMScorer":
        twin = copy.copy(self)
        twin._clear()
        return twin

    def unnormalised(self) -> "LSTMScorer | None":
        usual = self._model.usual_normaliser
        return None if usual is None else LSTMScorer(self._model, usual)

    def start(self) -> int:
        (state,) = states = self._slots.allocate(1)
        self._memory[state] = 0
        self._compute(states, np.array([START]), states)
        return int(state)

    def advance(self, states: Ints, units: Ints) -> Ints:
        successors = self._slots.allocate(len(states))
        units = np.where(units == END, START, units)  # a new sentence, with the memory kept
        for first in range(0, len(states), self._rows):
            rows = slice(first, first + self._rows)
            self._compute(states[rows], units[rows], successors[rows])
        return successors

    def cost(self, states: Ints, units: Ints) -> Floats:
        logits = _dots(self._features, states, self._vectors, units)
        return self._normalisers[states] - logits - self._bias[units]

    def release(self, states: Ints) -> None:
        self._slots.release(states)

    def _compute(self, states: Ints, units: Ints, successors: Ints) -> None:
        # TensorFlow prepares and keeps a kernel for each shape, so rows come in few sizes.
        count = len(states)
        grain = 1 << max(0, count.bit_length() - 5)
        rows = np.arange(-(-count // grain) * grain) % count
        results = self._step(
            tf.constant(self._memory.take(states[rows], axis=0)), tf.constant(units[rows])
        )
        for table, result in zip(self._slots.tables, results, strict=True):
            table[successors] = np.asarray(result)[:count]
        for state in successors[~(np.abs(self._normalisers[successors]) < SAFE_NORMALISER)]:
            logits = self._vectors @ self._features[state] + self._bias
            self._normalisers[state] = np.logaddexp.reduce(logits.astype(np.float64))


@loose_kernel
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
