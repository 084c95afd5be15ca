"""The sizes of an LSTM language model, which can be known without importing TensorFlow."""

from dataclasses import dataclass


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
