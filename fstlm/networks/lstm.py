"""The LSTM language model: over a window of units for training, and one step for searching."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.networks.backend import keras, ops
from fstlm.networks.shape import LSTMShape

Tensor = Any
SAFE_NORMALISER = 60.0


class LSTMNetwork(keras.layers.Layer):
    """A *memory* is [batch, 2 × layers × cells]: each layer's output, then its cell.

    Attributes:
        precision: of the matrix products. bfloat16 has the range to need no loss scaling.
    """

    precision = "float32"

    def __init__(self, shape: LSTMShape, parameters: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self.shape = shape
        self.memory_size = 2 * shape.layers * shape.cells
        self.named = {
            name: self.add_weight(size, "zeros", name=name) for name, size in shape.arrays().items()
        }
        self.assign(parameters)
        self.built = True

    def assign(self, parameters: Mapping[str, NDArray[Any]]) -> None:
        for name, variable in self.named.items():
            variable.assign(parameters[name].astype(np.float32))

    def parameters(self) -> dict[str, NDArray[np.float32]]:
        return {name: variable.numpy() for name, variable in self.named.items()}

    def product(self, left: Tensor, right: Tensor) -> Tensor:
        factors = (ops.cast(factor, self.precision) for factor in (left, right))
        return ops.cast(ops.matmul(*factors), "float32")

    @property
    def output_vectors(self) -> Tensor:
        """[units, features]"""
        return self.named["embedding" if self.shape.tied else "output"]

    def input_gates(self, layer: int, inputs: Tensor) -> Tensor:
        """The part of a layer's gates that its past has no say in: [n, 4 × cells]."""
        return self.product(inputs, self.named[f"input_{layer}"]) + self.named[f"bias_{layer}"]

    def cell(self, layer: int, gates: Tensor, output: Tensor, cell: Tensor) -> list[Tensor]:
        """A layer's next output and cell, from its input gates and its last output and cell."""
        gates = gates + self.product(output, self.named[f"recurrent_{layer}"])
        admit, forget, candidate, emit = ops.split(gates, 4, axis=1)
        cell = ops.sigmoid(forget) * cell + ops.sigmoid(admit) * ops.tanh(candidate)
        return [ops.sigmoid(emit) * ops.tanh(cell), cell]

    def features(self, outputs: Tensor) -> Tensor:
        """What the softmax sees of the top layer: [n, features]."""
        return self.product(outputs, self.named["projection"]) if self.shape.tied else outputs

    def logits(self, features: Tensor, units: Tensor | None = None) -> Tensor:
        """[n, units], for all units or for some."""
        vectors, biases = self._outputs(units)
        return self.product(features, ops.transpose(vectors)) + biases

    def own_logits(self, features: Tensor, units: Tensor) -> Tensor:
        """[n], for one unit in each row."""
        vectors, biases = self._outputs(units)
        return ops.sum(features * vectors, axis=1) + biases

    def _outputs(self, units: Tensor | None) -> list[Tensor]:
        tables = [self.output_vectors, self.named["output_bias"]]
        return tables if units is None else [ops.take(table, units, axis=0) for table in tables]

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

    def stepper(
        self, normaliser: float | None = None
    ) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]:
        """A function that reads one unit in each row, with the parameters as they are now.

        From the memory and the units it gives the new memory, the features, and the log of the
        softmax's normaliser, [batch]. That last is summed with no shift, which saves three passes
        over the logits, so it is right only where it lies within `SAFE_NORMALISER` of 0.

        Args:
            normaliser: a constant to give for that log, in place of computing it.
        """
        first_gates = self.input_gates(0, self.named["embedding"])
        columns = ops.transpose(self.output_vectors)
        priors = ops.exp(ops.expand_dims(self.named["output_bias"], 1))

        def log_normalisers(features: Tensor) -> Tensor:
            if normaliser is not None:
                return ops.full_like(features[:, 0], normaliser)
            return ops.log(ops.matmul(ops.exp(ops.matmul(features, columns)), priors)[:, 0])

        def step(memory: Tensor, units: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            state = ops.split(memory, 2 * self.shape.layers, axis=1)
            gates = ops.take(first_gates, units, axis=0)
            for layer in range(self.shape.layers):
                gates = self.input_gates(layer, state[2 * layer - 2]) if layer else gates
                own = slice(2 * layer, 2 * layer + 2)
                state[own] = self.cell(layer, gates, *state[own])
            features = self.features(state[-2])
            return ops.concatenate(state, axis=1), features, log_normalisers(features)

        return step
