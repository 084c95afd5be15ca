"""The LSTM language model: over a window of units for training, and one step for searching."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from fstlm.networks.backend import ops
from fstlm.networks.cells import lstm
from fstlm.networks.network import Drop, Network, Reading, Tensor
from fstlm.networks.shape import END, START, LSTMShape


class LSTMLayers:
    """The recurrent part, whose parameters are a network's. Their names may have a prefix.

    Its memory is [batch, 2 × layers × cells]: each layer's output, then its cell.
    """

    def __init__(self, network: Network, shape: LSTMShape, prefix: str = "") -> None:
        self._layers, self._product = shape.layers, network.product
        self._own = {name: network.named.get(prefix + name) for name in shape.arrays()}
        self.memory_size = 2 * shape.layers * shape.cells

    def read(self, memory: Tensor, units: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        """The last memory, and the top layer's outputs, [steps × batch, cells].

        `<s>` clears the memory. `</s>` is read as `<s>`, with the memory kept.
        """
        state = ops.split(memory, 2 * self._layers, axis=1)
        carries = ops.unstack(ops.expand_dims(ops.cast(units != START, "float32"), 2))
        units = ops.reshape(ops.where(units == END, START, units), [-1])
        flow = ops.take(self._own["embedding"], units, axis=0)
        for layer in range(self._layers):
            output, cell = state[2 * layer : 2 * layer + 2]
            steps = ops.split(self._input_gates(layer, drop(flow)), len(carries))
            outputs = []
            for gates, kept in zip(steps, carries, strict=True):
                output, cell = self._cell(layer, gates, output * kept, cell * kept)
                outputs.append(output)
            state[2 * layer : 2 * layer + 2] = output, cell
            flow = ops.concatenate(outputs)
        return ops.concatenate(state, axis=1), flow

    def stepper(self) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """The same for one unit in each row, with the parameters as they are now."""
        first_gates = self._input_gates(0, self._own["embedding"])

        def step(memory: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
            state = ops.split(memory, 2 * self._layers, axis=1)
            gates = ops.take(first_gates, units, axis=0)
            for layer in range(self._layers):
                gates = self._input_gates(layer, state[2 * layer - 2]) if layer else gates
                own = slice(2 * layer, 2 * layer + 2)
                state[own] = self._cell(layer, gates, *state[own])
            return ops.concatenate(state, axis=1), state[-2]

        return step

    def _input_gates(self, layer: int, inputs: Tensor) -> Tensor:
        """The part of a layer's gates that its past has no say in: [n, 4 × cells]."""
        return self._product(inputs, self._own[f"input_{layer}"]) + self._own[f"bias_{layer}"]

    def _cell(self, layer: int, gates: Tensor, output: Tensor, cell: Tensor) -> list[Tensor]:
        return lstm(gates + self._product(output, self._own[f"recurrent_{layer}"]), cell)


class LSTMNetwork(Network):
    def __init__(self, shape: LSTMShape, parameters: Mapping[str, NDArray[Any]]) -> None:
        super().__init__(shape, parameters)
        self.recurrence, self._tied = LSTMLayers(self, shape), shape.tied
        self.memory_size = self.recurrence.memory_size

    def read(self, memory: Tensor, inputs: Tensor, source: Sequence[Tensor], drop: Drop) -> Reading:
        memory, outputs = self.recurrence.read(memory, inputs, drop)
        return Reading(memory, self.features(drop(outputs)))

    def features(self, outputs: Tensor) -> Tensor:
        """What the softmax sees of the top layer: [n, features]."""
        return self.product(outputs, self.named["projection"]) if self._tied else outputs
