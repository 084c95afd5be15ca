"""A network with its optimiser: one update, one evaluation, and all that a checkpoint holds."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.units import END, START
from fstlm.errors import InputError
from fstlm.networks.backend import keras, ops, tf
from fstlm.networks.lstm import LSTMNetwork, Tensor, initial_parameters
from fstlm.networks.shape import LSTMShape
from fstlm.scorers.model import Arrays
from fstlm.training.corpus import PADDING, Window
from fstlm.training.settings import Settings


class Learner:
    """Truncated back-propagation: the memory passes from window to window, the gradient not."""

    def __init__(self, shape: LSTMShape, settings: Settings) -> None:
        self.settings = settings
        self.network = LSTMNetwork(shape, initial_parameters(shape, settings.seed))
        optimiser = {"adam": keras.optimizers.Adam, "adagrad": keras.optimizers.Adagrad}
        self.optimiser = optimiser[settings.optimiser](settings.rate, global_clipnorm=settings.clip)
        self.optimiser.build(self.network.trainable_variables)
        self.memory = keras.Variable("zeros", (settings.batch, self.network.memory_size))
        self._update = tf.function(self._update_graph, autograph=False)
        self._cost = tf.function(self._cost_graph, autograph=False)

    def update(self, window: Window, step: int, rate: float) -> float:
        """Learn from a window, and return its cost. Dropout depends on the seed and step alone."""
        self.optimiser.learning_rate.assign(rate)
        try:
            return float(self._update(*window, np.array([self.settings.seed, step], np.int32)))
        except tf.errors.ResourceExhaustedError as error:
            raise InputError("out of memory; use a smaller batch or network") from error

    def clear_memory(self) -> None:
        self.memory.assign(ops.zeros_like(self.memory))

    def cost(self, windows: Iterable[Window]) -> float:
        """The total cost of the targets, with no dropout."""
        memory, total = ops.zeros_like(self.memory), 0.0
        for window in windows:
            memory, cost = self._cost(memory, *window)
            total += float(cost)
        return total

    def snapshot(self) -> dict[str, NDArray[Any]]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def restore(self, snapshot: Arrays) -> None:
        for name, variable in self._variables().items():
            variable.assign(snapshot[name])

    def _variables(self) -> dict[str, Any]:
        variables = [self.memory, *self.network.variables, *self.optimiser.variables]
        return {f"variable_{number}": variable for number, variable in enumerate(variables)}

    def _cost_graph(
        self,
        memory: Tensor,
        inputs: Tensor,
        targets: Tensor,
        drop: Callable[[Tensor], Tensor] = ops.convert_to_tensor,
    ) -> tuple[Tensor, Tensor]:
        carry = ops.cast(inputs != START, "float32")
        inputs = ops.where(inputs == END, START, inputs)
        memory, features = self.network.window(memory, inputs, carry, drop)
        targets = ops.reshape(targets, [-1])
        costs = ops.sparse_categorical_crossentropy(
            ops.maximum(targets, 0), self.network.logits(features), from_logits=True
        )
        return memory, ops.sum(ops.where(targets == PADDING, 0.0, costs))

    def _update_graph(self, inputs: Tensor, targets: Tensor, seed: Tensor) -> Tensor:
        draws = count()

        def drop(flow: Tensor) -> Tensor:
            own_seed = tf.random.fold_in(seed, next(draws))
            return tf.nn.experimental.stateless_dropout(flow, self.settings.dropout, own_seed)

        variables = self.network.trainable_variables
        with tf.GradientTape() as tape:
            memory, cost = self._cost_graph(self.memory.value, inputs, targets, drop)
            loss = cost / self.settings.batch
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, variables))
        self.optimiser.apply(list(gradients), variables)
        self.memory.assign(memory)
        return cost
