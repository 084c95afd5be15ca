"""The base class of the scorers for fstlm's own networks, which run in TensorFlow."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import fastmath_kernel
from fstlm.networks.backend import ops, tf
from fstlm.networks.kinds import build_network
from fstlm.networks.network import MAX_SAFE_LOG_NORMALISER, Tensor
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.slots import Slots
from fstlm.scorers.trained import TrainedNetwork

MAX_ROWS = 1024  # in one step of the network; more are no faster
MAX_LOGITS = 2**23  # in one step, over all its rows


def compile_graph(function: Callable[..., Any], *arguments: Sequence[Any]) -> Callable[..., Any]:
    """Trace a function as a TensorFlow graph.

    Args:
        arguments: for each of the function's, its dtype and then its sizes, with None for any size.
    """
    signature = [tf.TensorSpec(sizes, dtype) for dtype, *sizes in arguments]
    return tf.function(function, autograph=False).get_concrete_function(*signature)


class RecurrentScorer(Scorer):
    """A scorer for a recurrent network with a softmax output.

    A state is one row in each of three tables: the recurrent memory, the softmax's input (the
    *features*) and its log normaliser. A cost is then one dot product, and the softmax's outputs
    need not be stored.

    Args:
        model: the network's shape and parameters.
        log_normaliser: a constant to use for ln Z, so that it need not be computed.
    """

    expensive = True
    recombines = False

    def __init__(self, model: TrainedNetwork, log_normaliser: float | None = None) -> None:
        self.encoding = model.encoding
        self.backward = model.backward
        self._model = model
        self._constant_log_normaliser = log_normaliser

        network = build_network(model.shape, model.parameters)
        self._network = network
        self._output_vectors = ops.convert_to_numpy(network.output_vectors)
        self._output_bias = ops.convert_to_numpy(network.named_weights["output_bias"])
        self.state_bytes = 4 * (network.memory_size + self._output_vectors.shape[1] + 1)

        logits_per_row = model.shape.units if log_normaliser is None else 1
        self._max_rows = max(1, min(MAX_ROWS, MAX_LOGITS // logits_per_row))
        self._reset_tables()

    def _reset_tables(self, *extra_tables: NDArray[Any]) -> None:
        """Start again with no states. A subclass passes its own empty tables, to grow alongside."""
        self._memory = np.zeros((0, self._network.memory_size), np.float32)
        self._features = np.zeros((0, self._output_vectors.shape[1]), np.float32)
        self._log_normalisers = np.zeros(0, np.float32)
        self._slots = Slots(self._memory, self._features, self._log_normalisers, *extra_tables)

    def __reduce__(self) -> tuple[Any, ...]:
        model = replace(self._model)  # a copy, without its cached scorer
        return type(self), (model, self._constant_log_normaliser)

    def fork(self) -> Self:
        fork = object.__new__(type(self))
        vars(fork).update(vars(self))
        fork._reset_tables()
        return fork

    def unnormalised(self) -> Self | None:
        mean = self._model.mean_log_normaliser
        return None if mean is None else type(self)(self._model, mean)

    def advance(self, states: Ints, units: Ints) -> Ints:
        successors = self._slots.allocate(len(states))
        for rows in self._batches(states):
            self._compute(states[rows], units[rows], successors[rows])
        return successors

    def cost(self, states: Ints, units: Ints) -> Floats:
        products = _row_dot_products(self._features, states, self._output_vectors, units)
        return self._log_normalisers[states] - products - self._output_bias[units]

    def release(self, states: Ints) -> None:
        self._slots.release(states)

    def top_units(self, states: Ints, count: int) -> tuple[Ints, Floats]:
        unit_count = len(self._output_bias)
        batch_count = math.ceil(len(states) * unit_count / MAX_LOGITS)
        top_logits = []
        top_units = []
        for batch in np.array_split(states, batch_count):
            features = self._features[_pad_batch(batch)]
            products = tf.matmul(features, self._output_vectors, transpose_b=True)
            logits, units = tf.math.top_k(products + self._output_bias, min(count, unit_count))
            top_logits.append(np.asarray(logits)[: len(batch)])
            top_units.append(np.asarray(units)[: len(batch)])
        log_normalisers = self._log_normalisers[states, None].astype(np.float64)
        costs = log_normalisers - np.concatenate(top_logits)
        return np.concatenate(top_units).astype(np.int64), costs

    def _batches(self, states: Ints) -> list[Ints]:
        """Return indices into `states`, in groups that are each computed in one step."""
        boundaries = range(self._max_rows, len(states), self._max_rows)
        return np.split(np.arange(len(states)), boundaries)

    @abstractmethod
    def _run_step(self, states: Ints, units: Ints) -> Sequence[Tensor]:
        """Run the network for one unit after each state. Return the new rows of each table."""

    def _store(self, states: Ints, outputs: Sequence[NDArray[Any]]) -> None:
        """Write the outputs of `_run_step` into these states' rows."""
        self._memory[states], self._features[states], self._log_normalisers[states] = outputs

    def _compute(self, states: Ints, units: Ints, successors: Ints) -> None:
        """Fill in `successors`, which are already allocated, by one step of the network."""
        if not len(states):
            return
        outputs = self._run_step(_pad_batch(states), _pad_batch(units))
        self._store(successors, [np.asarray(output)[: len(states)] for output in outputs])

        # The graph sums Z with no guard against overflow, so an extreme one is computed again.
        is_safe = np.abs(self._log_normalisers[successors]) < MAX_SAFE_LOG_NORMALISER
        for state in successors[~is_safe]:
            logits = self._output_vectors @ self._features[state] + self._output_bias
            self._log_normalisers[state] = np.logaddexp.reduce(logits.astype(np.float64))


def _pad_batch(rows: Ints) -> Ints:
    """Repeat a few rows at the end, so that batches come in only 16 sizes for each power of two.

    TensorFlow prepares and keeps a kernel for every shape that it sees.
    """
    multiple = 1 << max(0, len(rows).bit_length() - 5)
    return np.resize(rows, math.ceil(len(rows) / multiple) * multiple)


@fastmath_kernel
def _row_dot_products(
    left: NDArray[np.float32], left_rows: Ints, right: NDArray[np.float32], right_rows: Ints
) -> Floats:
    """Return `left[left_rows[n]] @ right[right_rows[n]]` for each `n`, without copying the rows."""
    products = np.empty(len(left_rows))
    for pair in range(len(left_rows)):
        left_row = left[left_rows[pair]]
        right_row = right[right_rows[pair]]
        total = np.float32(0)
        for column in range(len(left_row)):
            total += left_row[column] * right_row[column]
        products[pair] = total
    return products
