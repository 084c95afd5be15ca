"""The LSTM language model: over a window of units for training, and one step for searching."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.networks.backend import keras, ops
from fstlm.networks.shape import LSTMShape

Tensor = Any
FORGET_BIAS = 1.0
SAFE_NORMALISER = 60.0


def initial_parameters(shape: LSTMShape, seed: int) -> dict[str, NDArray[np.float32]]:
    """Uniform matrices scaled to their width, and zero biases but for the forget gates'."""
    random = np.random.default_rng(seed)
    parameters = {}
    for name, size in shape.arrays().items():
        width = size[-1] if name in ("embedding", "output") else size[0]
        limit = np.sqrt(3 / width) if len(size) == 2 else 0.0
        parameters[name] = random.uniform(-limit, limit, size).astype(np.float32)
    for layer in range(shape.layers):
        parameters[f"bias_{layer}"][shape.cells : 2 * shape.cells] = FORGET_BIAS
    return parameters


class LSTMNetwork(keras.layers.Layer):
    """A *memory* is [batch, 2 × layers × cells]: each layer's output, then its cell."""

    def __init__(self, shape: LSTMShape, parameters: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self.shape = shape
        self.memory_size = 2 * shape.layers * shape.cells
        self.named = {
            name: self.add_weight(size, "zeros", name=name) for name, size in shape.arrays().items()
        }
        for name, variable in self.named.items():
            variable.assign(parameters[name].astype(np.float32))
        self.built = True

    def parameters(self) -> dict[str, NDArray[np.float32]]:
        return {name: variable.numpy() for name, variable in self.named.items()}

    @property
    def output_vectors(self) -> Tensor:
        """[units, features]"""
        return self.named["embedding" if self.shape.tied else "output"]

    def input_gates(self, layer: int, inputs: Tensor) -> Tensor:
        """The part of a layer's gates that its past has no say in: [n, 4 × cells]."""
        return ops.matmul(inputs, self.named[f"input_{layer}"]) + self.named[f"bias_{layer}"]

    def cell(self, layer: int, gates: Tensor, output: Tensor, cell: Tensor) -> list[Tensor]:
        """A layer's next output and cell, from its input gates and its last output and cell."""
        gates = gates + ops.matmul(output, self.named[f"recurrent_{layer}"])
        admit, forget, candidate, emit = ops.split(gates, 4, axis=1)
        cell = ops.sigmoid(forget) * cell + ops.sigmoid(admit) * ops.tanh(candidate)
        return [ops.sigmoid(emit) * ops.tanh(cell), cell]

    def features(self, outputs: Tensor) -> Tensor:
        """What the softmax sees of the top layer: [n, features]."""
        return ops.matmul(outputs, self.named["projection"]) if self.shape.tied else outputs

    def logits(self, features: Tensor) -> Tensor:
        """[n, units]"""
        return ops.matmul(features, ops.transpose(self.output_vectors)) + self.named["output_bias"]

    def window(
        self, memory: Tensor, units: Tensor, carry: Tensor, drop: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Read several units in each row.

        Args:
            units: [steps, batch]
            carry: [steps, batch], 0 where a sentence starts and the memory is cleared, else 1.
            drop: dropout, for the connections that are not recurrent (Zaremba et al. 2014).

        Returns:
            The memory after the last step, and the features, [steps × batch, features].
        """
        state = ops.split(memory, 2 * self.shape.layers, axis=1)
        carries = ops.unstack(ops.expand_dims(carry, 2))
        flow = ops.take(self.named["embedding"], ops.reshape(units, [-1]), axis=0)
        for layer in range(self.shape.layers):
            output, cell = state[2 * layer : 2 * layer + 2]
            steps = ops.split(self.input_gates(layer, drop(flow)), len(carries))
            outputs = []
            for gates, kept in zip(steps, carries, strict=True):
                output, cell = self.cell(layer, gates, output * kept, cell * kept)
                outputs.append(output)
            state[2 * layer : 2 * layer + 2] = output, cell
            flow = ops.concatenate(outputs)
        return ops.concatenate(state, axis=1), self.features(drop(flow))

    def stepper(self) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]:
        """A function that reads one unit in each row, with the parameters as they are now.

        From the memory and the units it gives the new memory, the features, and the log of the
        softmax's normaliser, [batch]. That last is summed with no shift, which saves three passes
        over the logits, so it is right only where it lies within `SAFE_NORMALISER` of 0.
        """
        first_gates = self.input_gates(0, self.named["embedding"])
        columns = ops.transpose(self.output_vectors)
        priors = ops.exp(ops.expand_dims(self.named["output_bias"], 1))

        def step(memory: Tensor, units: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            state = ops.split(memory, 2 * self.shape.layers, axis=1)
            gates = ops.take(first_gates, units, axis=0)
            for layer in range(self.shape.layers):
                gates = self.input_gates(layer, state[2 * layer - 2]) if layer else gates
                own = slice(2 * layer, 2 * layer + 2)
                state[own] = self.cell(layer, gates, *state[own])
            features = self.features(state[-2])
            total = ops.matmul(ops.exp(ops.matmul(features, columns)), priors)
            return ops.concatenate(state, axis=1), features, ops.log(total[:, 0])

        return step
