"""What all networks have: named parameters, and a softmax over units."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.networks.backend import keras, ops
from fstlm.networks.shape import Shape

Tensor = Any
Drop = Callable[[Tensor], Tensor]
SAFE_NORMALISER = 60.0


class Reading(NamedTuple):
    """What a network makes of a window.

    Attributes:
        features: [steps × batch, features], what the softmax sees.
        gauges: [steps × batch] by name, for the account of training.
        ctc: [batch], each row's cost by the CTC output, if there is one.
    """

    memory: Tensor
    features: Tensor
    gauges: Mapping[str, Tensor] = {}
    ctc: Tensor = None


class Network(keras.layers.Layer):
    """Arrays are [steps, batch, ...] unless they say otherwise.

    Attributes:
        precision: of the matrix products. bfloat16 has the range to need no loss scaling.
        memory_size: of a row's memory, which is all that one step passes to the next.
    """

    precision = "float32"
    memory_size: int

    def __init__(self, shape: Shape, parameters: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self.named = {
            name: self.add_weight(size, "zeros", name=name, trainable=shape.is_trained(name))
            for name, size in shape.arrays().items()
        }
        self.assign(parameters)
        self.built = True

    def assign(self, parameters: Mapping[str, NDArray[Any]]) -> None:
        for name, variable in self.named.items():
            variable.assign(parameters[name].astype(np.float32))

    def parameters(self) -> dict[str, NDArray[np.float32]]:
        return {name: variable.numpy() for name, variable in self.named.items()}

    @abstractmethod
    def read(self, memory: Tensor, inputs: Tensor, source: Sequence[Tensor], drop: Drop) -> Reading:
        """Read several units in each row, for training.

        Args:
            source: what the rows are conditioned on, if anything, and its lengths [1, batch].
            drop: dropout, for the connections that are not recurrent (Zaremba et al. 2014).
        """

    def product(self, left: Tensor, right: Tensor) -> Tensor:
        left, right = (ops.cast(factor, self.precision) for factor in (left, right))
        is_flat = ops.ndim(left) == ops.ndim(right)
        return ops.cast(
            ops.matmul(left, right) if is_flat else ops.tensordot(left, right, 1), "float32"
        )

    def affine(self, name: str, inputs: Tensor) -> Tensor:
        return self.product(inputs, self.named[name]) + self.named[f"{name}_bias"]

    @property
    def output_vectors(self) -> Tensor:
        """[units, features]"""
        return self.named["output" if "output" in self.named else "embedding"]

    def logits(self, features: Tensor, units: Tensor | None = None) -> Tensor:
        """[n, units], for all units or for some."""
        vectors, biases = self._outputs(units)
        return self.product(features, ops.transpose(vectors)) + biases

    def own_logits(self, features: Tensor, units: Tensor) -> Tensor:
        """[n], for one unit in each row."""
        vectors, biases = self._outputs(units)
        return ops.sum(features * vectors, axis=1) + biases

    def normaliser(self, constant: float | None = None) -> Callable[[Tensor], Tensor]:
        """A function from features to ln Z, [n], with the parameters as they are now.

        Z is summed with no shift, which saves three passes over the logits, so it is right only
        where ln Z lies within `SAFE_NORMALISER` of 0.
        """
        if constant is not None:
            return lambda features: ops.full_like(features[:, 0], constant)
        columns = ops.transpose(self.output_vectors)
        priors = ops.exp(ops.expand_dims(self.named["output_bias"], 1))
        return lambda rows: ops.log(ops.matmul(ops.exp(ops.matmul(rows, columns)), priors)[:, 0])

    def _outputs(self, units: Tensor | None) -> list[Tensor]:
        tables = [self.output_vectors, self.named["output_bias"]]
        return tables if units is None else [ops.take(table, units, axis=0) for table in tables]
