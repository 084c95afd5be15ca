"""The LSTM as a Scorer."""

from collections.abc import Sequence

import numpy as np

from fstlm.encoding.units import END, START
from fstlm.lattice.arrays import Ints
from fstlm.networks.backend import tf
from fstlm.networks.network import Tensor
from fstlm.scorers.recurrent import RecurrentScorer, compiled
from fstlm.scorers.trained import TrainedNetwork


class LSTMScorer(RecurrentScorer):
    def __init__(self, model: TrainedNetwork, normaliser: float | None = None) -> None:
        super().__init__(model, normaliser)
        network = self._network
        move, log_normalisers = network.recurrence.stepper(), network.normaliser(normaliser)

        def step(memory: Tensor, units: Tensor) -> Sequence[Tensor]:
            memory, outputs = move(memory, units)
            features = network.features(outputs)
            return memory, features, log_normalisers(features)

        self._step = compiled(step, ("float32", None, network.memory_size), ("int64", None))

    def start(self) -> int:
        (state,) = states = self._slots.allocate(1)
        self._memory[state] = 0
        self._compute(states, np.array([START]), states)
        return int(state)

    def _run(self, states: Ints, units: Ints) -> Sequence[Tensor]:
        units = np.where(units == END, START, units)  # a new sentence, with the memory kept
        return self._step(tf.constant(self._memory.take(states, axis=0)), tf.constant(units))
