"""The sizes of an LSTM language model, which can be known without importing TensorFlow."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FORGET_BIAS = 1.0


@dataclass(frozen=True)
class LSTMShape:
    """A stack of LSTM layers between an embedding and a softmax.

    Attributes:
        tied: whether the softmax reuses the embedding, after a projection to its width.
    """

    units: int
    embedding: int
    cells: int
    layers: int
    tied: bool

    def arrays(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each parameter. Gates are in Keras's order: i, f, cell, o."""
        shapes: dict[str, tuple[int, ...]] = {"embedding": (self.units, self.embedding)}
        for layer in range(self.layers):
            shapes[f"input_{layer}"] = (self.cells if layer else self.embedding, 4 * self.cells)
            shapes[f"recurrent_{layer}"] = (self.cells, 4 * self.cells)
            shapes[f"bias_{layer}"] = (4 * self.cells,)
        if self.tied:
            shapes["projection"] = (self.cells, self.embedding)
        else:
            shapes["output"] = (self.units, self.cells)
        return shapes | {"output_bias": (self.units,)}

    def initial_parameters(self, seed: int) -> dict[str, NDArray[np.float32]]:
        """Uniform matrices scaled to their width, and zero biases but for the forget gates'."""
        random = np.random.default_rng(seed)
        parameters = {}
        for name, size in self.arrays().items():
            width = size[-1] if name in ("embedding", "output") else size[0]
            limit = np.sqrt(3 / width) if len(size) == 2 else 0.0
            parameters[name] = random.uniform(-limit, limit, size).astype(np.float32)
        for layer in range(self.layers):
            parameters[f"bias_{layer}"][self.cells : 2 * self.cells] = FORGET_BIAS
        return parameters
