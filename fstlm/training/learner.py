"""A network with its optimiser: one update, one evaluation, and all that a checkpoint holds."""

import logging
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.units import END, START
from fstlm.errors import InputError
from fstlm.networks.backend import keras, ops, tf
from fstlm.networks.lstm import LSTMNetwork, Tensor
from fstlm.networks.shape import LSTMShape
from fstlm.scorers.model import Arrays
from fstlm.training.corpus import PADDING, Window
from fstlm.training.objectives import Sample, Softmax
from fstlm.training.settings import Settings

log = logging.getLogger(__name__)


class Evaluation(NamedTuple):
    """Means over the targets, by the true softmax and with no dropout."""

    cost: float
    log_normaliser: float
    deviation: float  # of that logarithm


class Learner:
    """Truncated back-propagation: the memory passes from window to window, the gradient not.

    Args:
        distribute: whether the rows of a window are shared among the machine's devices.
    """

    def __init__(
        self,
        shape: LSTMShape,
        parameters: Arrays,
        settings: Settings,
        objective: Softmax,
        distribute: bool = False,
    ) -> None:
        self.settings, self.objective = settings, objective
        self._strategy = _mirrored(settings.batch) if distribute else tf.distribute.get_strategy()
        optimiser = {"adam": keras.optimizers.Adam, "adagrad": keras.optimizers.Adagrad}
        with self._strategy.scope():
            self.network = LSTMNetwork(shape, parameters)
            self.optimiser = optimiser[settings.optimiser](settings.rate)
            self.optimiser.build(self.network.trainable_variables)
        self.memory = keras.Variable("zeros", (settings.batch, self.network.memory_size))
        self._update = tf.function(self._update_graph, autograph=False)
        self._evaluate = tf.function(self._evaluation_graph, autograph=False)

    def update(self, window: Window, sample: Sample, step: int, rate: float) -> float:
        """Learn from a window, and return its loss. Dropout depends on the seed and step alone."""
        self.optimiser.learning_rate.assign(rate)
        seed = np.array([self.settings.seed, step], np.int32)
        try:
            return float(self._update(*window, tf.nest.map_structure(tf.constant, sample), seed))
        except tf.errors.ResourceExhaustedError as error:
            raise InputError("out of memory; use a smaller batch or network") from error

    def clear_memory(self) -> None:
        self.memory.assign(ops.zeros_like(self.memory))

    def evaluate(self, windows: Iterable[Window]) -> Evaluation:
        memory, sums = ops.zeros_like(self.memory), np.zeros(4)
        for window in windows:
            memory, more = self._evaluate(memory, *window)
            sums += more.numpy()
        cost, mean, square = (sums[1:] / sums[0]).tolist()
        return Evaluation(cost, mean, max(square - mean**2, 0) ** 0.5)

    def snapshot(self) -> dict[str, NDArray[Any]]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def restore(self, snapshot: Arrays) -> None:
        for name, variable in self._variables().items():
            variable.assign(snapshot[name])

    def _variables(self) -> dict[str, Any]:
        variables = [self.memory, *self.network.variables, *self.optimiser.variables]
        return {f"variable_{number}": variable for number, variable in enumerate(variables)}

    def _read(
        self, memory: Tensor, inputs: Tensor, drop: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        carry = ops.cast(inputs != START, "float32")
        return self.network.window(memory, ops.where(inputs == END, START, inputs), carry, drop)

    def _evaluation_graph(
        self, memory: Tensor, inputs: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        self.network.precision = "float32"
        memory, features = self._read(memory, inputs, ops.convert_to_tensor)
        targets, counted = _flat(targets)
        logits = self.network.logits(features)
        costs = ops.sparse_categorical_crossentropy(targets, logits, from_logits=True)
        normalisers = costs + self.network.own_logits(features, targets)
        terms = ops.stack([counted, costs, normalisers, ops.square(normalisers)])
        return memory, ops.sum(terms * counted, axis=1)

    def _update_graph(self, *arguments: Tensor) -> Tensor:
        self.network.precision = "bfloat16" if self.settings.mixed_precision else "float32"
        shares = self._strategy.run(self._update_share, (self.memory.value, *arguments))
        memories, losses = zip(*self._strategy.experimental_local_results(shares), strict=True)
        self.memory.assign(ops.concatenate(memories))
        return sum(losses)

    def _update_share(
        self, memory: Tensor, inputs: Tensor, targets: Tensor, sample: Sample, seed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What one device does, for its rows."""
        devices = tf.distribute.get_replica_context()
        number, among = devices.replica_id_in_sync_group, devices.num_replicas_in_sync
        draws = count(0, among)

        def share(rows: Tensor, axis: int) -> Tensor:
            return ops.take(ops.stack(ops.split(rows, among, axis)), number, axis=0)

        def drop(flow: Tensor) -> Tensor:
            own_seed = tf.random.fold_in(seed, next(draws) + number)
            return tf.nn.experimental.stateless_dropout(flow, self.settings.dropout, own_seed)

        variables, (targets, counted) = self.network.trainable_variables, _flat(share(targets, 1))
        with tf.GradientTape() as tape:
            memory, features = self._read(share(memory, 0), share(inputs, 1), drop)
            loss = ops.sum(self.objective.losses(self.network, features, targets, sample) * counted)
            per_row = loss / self.settings.batch
        gradients = list(map(tf.convert_to_tensor, tape.gradient(per_row, variables)))
        # Keras would clip each device's part alone. It adds what the devices give it.
        whole, _ = tf.clip_by_global_norm(devices.all_reduce("SUM", gradients), self.settings.clip)
        self.optimiser.apply([gradient / among for gradient in whole], variables)
        return memory, loss


def _flat(targets: Tensor) -> tuple[Tensor, Tensor]:
    """The targets in a row, and 1 for each that counts."""
    targets = ops.reshape(targets, [-1])
    return ops.maximum(targets, 0), ops.cast(targets != PADDING, "float32")


def _mirrored(batch: int) -> Any:
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if batch % len(devices):
        raise InputError(f"a batch of {batch} cannot be shared evenly by {len(devices)} devices")
    log.info("training on %s", ", ".join(device.name for device in devices))
    return tf.distribute.MirroredStrategy(devices)
