"""The LSTM language model as a Scorer."""

from collections.abc import Sequence

import numpy as np

from fstlm.encoding.units import END, START
from fstlm.lattice.arrays import Ints
from fstlm.networks.backend import tf
from fstlm.networks.network import Tensor
from fstlm.scorers.recurrent import RecurrentScorer, compile_graph
from fstlm.scorers.trained import TrainedNetwork


class LSTMScorer(RecurrentScorer):
    """The scorer of an LSTM language model. Its arguments are those of `RecurrentScorer`."""

    def __init__(self, model: TrainedNetwork, log_normaliser: float | None = None) -> None:
        super().__init__(model, log_normaliser)
        network = self._network
        step_layers = network.lstm_layers.step_function()
        log_normalisers_of = network.log_normaliser_function(log_normaliser)

        def step(memory: Tensor, units: Tensor) -> Sequence[Tensor]:
            memory, outputs = step_layers(memory, units)
            features = network.features(outputs)
            return memory, features, log_normalisers_of(features)

        self._step = compile_graph(step, ("float32", None, network.memory_size), ("int64", None))

    def start(self) -> int:
        states = self._slots.allocate(1)
        self._memory[states] = 0
        self._compute(states, np.array([START]), successors=states)
        return int(states[0])

    def _run_step(self, states: Ints, units: Ints) -> Sequence[Tensor]:
        units = np.where(units == END, START, units)  # the next sentence starts, with memory kept
        memory = self._memory.take(states, axis=0)
        return self._step(tf.constant(memory), tf.constant(units))
