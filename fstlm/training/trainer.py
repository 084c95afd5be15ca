"""A network with its optimiser: one update, one evaluation, and all that a checkpoint holds."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.errors import InputError
from fstlm.networks.backend import keras, ops, tf
from fstlm.networks.kinds import network_of
from fstlm.networks.network import Reading, Tensor
from fstlm.networks.shape import Shape
from fstlm.scorers.trained import LOG_NORMALISER, Arrays
from fstlm.training.corpus import PADDING, Window
from fstlm.training.objectives import Sample, Sampled, Softmax, costs_of
from fstlm.training.settings import Settings
from fstlm.training.smoothing import smoothing_costs

log = logging.getLogger(__name__)


class Spread(NamedTuple):
    """Of a figure that each target has."""

    mean: float
    deviation: float


class Trainer:
    """Truncated back-propagation: the memory passes from window to window, the gradient not.

    Args:
        distribute: whether the rows of a window are shared among the machine's devices.
    """

    def __init__(
        self,
        shape: Shape,
        parameters: Arrays,
        settings: Settings,
        objective: Softmax,
        distribute: bool = False,
    ) -> None:
        self.settings, self.objective = settings, objective
        self._strategy = _mirrored(settings.batch) if distribute else tf.distribute.get_strategy()
        optimiser = {"adam": keras.optimizers.Adam, "adagrad": keras.optimizers.Adagrad}
        with self._strategy.scope():
            self.network = network_of(shape, parameters)
            self.optimiser = optimiser[settings.optimiser](settings.rate)
            self.optimiser.build(self.network.trainable_variables)
        self.memory = keras.Variable("zeros", (settings.batch, self.network.memory_size))
        self._update, self._evaluate = _traced(self._update_graph), _traced(self._evaluation_graph)

    def update(self, window: Window, sample: Sample, step: int, rate: float) -> float:
        """Learn from a window, and return its loss. Dropout depends on the seed and step alone."""
        self.optimiser.learning_rate.assign(rate)
        seed = np.array([self.settings.seed, step], np.int32)
        try:
            return float(self._update(window, sample, seed))
        except tf.errors.ResourceExhaustedError as error:
            raise InputError("out of memory; use a smaller batch or network") from error

    def clear_memory(self) -> None:
        self.memory.assign(ops.zeros_like(self.memory))

    def evaluate(self, windows: Iterable[Window]) -> dict[str, Spread]:
        """The true softmax's cost and ln Z, and the network's own gauges, with no dropout."""
        memory, sums = ops.zeros_like(self.memory), defaultdict[str, Any](float)
        for window in windows:
            memory, more = self._evaluate(window, memory)
            for name, moments in more.items():
                sums[name] += moments.numpy().astype(np.float64)
        means = {name: (moments[1:] / moments[0]).tolist() for name, moments in sums.items()}
        return {n: Spread(mean, max(sq - mean**2, 0) ** 0.5) for n, (mean, sq) in means.items()}

    def snapshot(self) -> dict[str, NDArray[Any]]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def restore(self, snapshot: Arrays) -> None:
        for name, variable in self._variables().items():
            variable.assign(snapshot[name])

    def _variables(self) -> dict[str, Any]:
        variables = [self.memory, *self.network.variables, *self.optimiser.variables]
        return {f"variable_{number}": variable for number, variable in enumerate(variables)}

    def _evaluation_graph(self, window: Window, memory: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        self.network.precision = "float32"
        inputs, targets, *source = window
        memory, features, gauges, _ = self.network.read(
            memory, inputs, source, ops.convert_to_tensor
        )
        targets, counted = _flat(targets)
        costs = costs_of(self.network, features, targets)
        normalisers = costs + self.network.own_logits(features, targets)
        figures = {"cost": costs, LOG_NORMALISER: normalisers, **gauges}
        return memory, {
            name: ops.sum(ops.stack([counted, each, ops.square(each)]) * counted, axis=1)
            for name, each in figures.items()
        }

    def _update_graph(self, window: Window, sample: Sample, seed: Tensor) -> Tensor:
        self.network.precision = "bfloat16" if self.settings.mixed_precision else "float32"
        shares = self._strategy.run(self._update_share, (self.memory.value, window, sample, seed))
        memories, losses = zip(*self._strategy.experimental_local_results(shares), strict=True)
        self.memory.assign(ops.concatenate(memories))
        return sum(losses)

    def _update_share(
        self, memory: Tensor, window: Window, sample: Sample, seed: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What one device does, for its rows."""
        devices = tf.distribute.get_replica_context()
        number, among = devices.replica_id_in_sync_group, devices.num_replicas_in_sync
        draws = count(0, among)

        def share(rows: Tensor, axis: int) -> Tensor:
            return ops.take(ops.stack(ops.split(rows, among, axis)), number, axis=0)

        def drop(flow: Tensor) -> Tensor:
            own_seed = tf.random.fold_in(ops.reshape(seed, [2]), next(draws) + number)
            return tf.nn.experimental.stateless_dropout(flow, self.settings.dropout, own_seed)

        inputs, targets, *source = (share(each, 1) for each in window)
        variables = self.network.trainable_variables
        with tf.GradientTape() as tape:
            reading = self.network.read(share(memory, 0), inputs, source, drop)
            loss = self._loss(reading, targets, sample)
            per_row = loss / self.settings.batch
        gradients = list(map(tf.convert_to_tensor, tape.gradient(per_row, variables)))
        # Keras would clip each device's part alone. It adds what the devices give it.
        whole, _ = tf.clip_by_global_norm(devices.all_reduce("SUM", gradients), self.settings.clip)
        self.optimiser.apply([gradient / among for gradient in whole], variables)
        return reading.memory, loss

    def _loss(self, reading: Reading, targets: Tensor, sample: Sample) -> Tensor:
        objective, kind, share = self.objective, self.settings.smoothing, self.settings.ctc
        given, (units, counted) = (self.network, reading.features), _flat(targets)
        losses = objective.losses(*given, units, sample)
        if kind != "none" and not isinstance(objective, Sampled):
            losses += smoothing_costs(kind, *given, targets, objective.frequencies)
        loss = ops.sum(losses * counted)
        if reading.ctc is None or not share:
            return loss
        return (1 - share) * loss + share * ops.sum(reading.ctc * _flat(targets[0])[1])


def _traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """As a graph, made at the first call. It takes a window, and then other arrays.

    Samples may differ in length, and so may windows that have sources.
    """
    graphs: list[Callable[..., Any]] = []

    def spec(array: Any, varies: bool) -> Any:
        sizes = [None, *array.shape[1:]] if varies else array.shape
        return tf.TensorSpec(sizes, array.dtype)

    def call(window: Window, *others: Any) -> Any:
        if not graphs:
            own = tuple(spec(each, len(window) > 2) for each in window)
            rest = tf.nest.map_structure(lambda each: spec(each, len(each.shape) == 1), others)
            graphs.append(tf.function(function, input_signature=(own, *rest), autograph=False))
        return graphs[0](window, *others)

    return call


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
