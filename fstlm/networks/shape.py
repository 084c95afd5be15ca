"""The sizes of networks, which can be known without importing TensorFlow."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

START, END = 0, 1  # as every encoding numbers them
BLANK = START  # CTC's, since that unit is never put out
BANDS = 80  # of a recording's filterbanks
FORGET_BIAS = 1.0
CONTROLLER_BIAS = -1.0
FUSED = "lm_"  # before the names of a fused language model's parameters

Sizes = dict[str, tuple[int, ...]]
Parameters = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Shape(ABC):
    """What every network has.

    Attributes:
        tied: whether the softmax reuses the embedding.
    """

    kind: ClassVar[str]
    units: int
    embedding: int
    cells: int
    layers: int
    tied: bool

    @abstractmethod
    def arrays(self) -> Sizes:
        """The name and shape of each parameter."""

    def is_trained(self, name: str) -> bool:
        return True

    def initial_parameters(self, seed: int) -> Parameters:
        """Uniform matrices scaled to their width, and zero biases."""
        random = np.random.default_rng(seed)
        parameters = {}
        for name, size in self.arrays().items():
            is_table = name.endswith(("embedding", "output"))
            limit = np.sqrt(3 / size[-1 if is_table else -2]) if len(size) > 1 else 0.0
            parameters[name] = random.uniform(-limit, limit, size).astype(np.float32)
        return parameters


@dataclass(frozen=True)
class LSTMShape(Shape):
    """LSTM layers between an embedding and a softmax, with a projection if those are tied."""

    kind = "lstm"

    def recurrent_arrays(self) -> Sizes:
        """Gates are in Keras's order: i, f, cell, o."""
        shapes: Sizes = {"embedding": (self.units, self.embedding)}
        for layer in range(self.layers):
            shapes[f"input_{layer}"] = (self.cells if layer else self.embedding, 4 * self.cells)
            shapes[f"recurrent_{layer}"] = (self.cells, 4 * self.cells)
            shapes[f"bias_{layer}"] = (4 * self.cells,)
        return shapes

    def arrays(self) -> Sizes:
        last = {"projection": (self.cells, self.embedding)}
        last = last if self.tied else {"output": (self.units, self.cells)}
        return self.recurrent_arrays() | last | {"output_bias": (self.units,)}

    def initial_parameters(self, seed: int) -> Parameters:
        parameters = super().initial_parameters(seed)
        for layer in range(self.layers):
            parameters[f"bias_{layer}"][self.cells : 2 * self.cells] = FORGET_BIAS
        return parameters


@dataclass(frozen=True)
class TranslationShape(Shape):
    """`layers` are the encoder's. GRU gates are in the order reset, update, candidate.

    Attributes:
        lm: the language model that is fused into the deep output layer, if any.
    """

    kind = "translation"
    source_units: int
    lm: LSTMShape | None = None

    def arrays(self) -> Sizes:
        cells, width = self.cells, self.embedding
        shapes: Sizes = {"source_embedding": (self.source_units, width)}
        for layer in range(self.layers):
            shapes |= _affine(f"encoder_{layer}_input", 2 * cells if layer else width, 6 * cells)
            shapes[f"encoder_{layer}_recurrent"] = (2, cells, 3 * cells)
        shapes |= _affine("initial", 2 * cells, cells) | _affine("keys", 2 * cells, cells)
        shapes |= {"query": (cells, cells), "energy": (cells, 1), "embedding": (self.units, width)}
        for name, inputs in {"unit": width, "context": 2 * cells}.items():
            shapes |= _affine(f"{name}_input", inputs, 3 * cells)
            shapes[f"{name}_recurrent"] = (cells, 3 * cells)
        shapes |= _affine("deep", 3 * cells + width, 2 * width) | {"output_bias": (self.units,)}
        shapes |= {} if self.tied else {"output": (self.units, width)}
        if self.lm:
            shapes |= {FUSED + name: size for name, size in self.lm.recurrent_arrays().items()}
            shapes |= _affine("controller", self.lm.cells, 1)
            shapes["deep_lm"] = (self.lm.cells, 2 * width)
        return shapes

    def is_trained(self, name: str) -> bool:
        """With a language model, only the output layer and the controller are."""
        return not self.lm or name.startswith(("deep", "output", "controller"))

    def fused_parameters(self, own: Mapping[str, Any], lm: Mapping[str, Any]) -> Parameters:
        """From the two models', such that the language model has no say yet."""
        known = {**{FUSED + name: array for name, array in lm.items()}, **own}
        known["controller_bias"] = np.array([CONTROLLER_BIAS])
        return {name: known.get(name, np.zeros(size)) for name, size in self.arrays().items()}


@dataclass(frozen=True)
class SpeechShape(Shape):
    """`layers` and `cells` are the listener's, for each direction. The speller is twice as wide.

    Attributes:
        halvings: how many of the first layers read their inputs in pairs.
        filters, reach: over the last attention, and the places that each of them sees.
    """

    kind = "speech"
    halvings: ClassVar[int] = 2
    filters: int = 10
    reach: int = 15

    def arrays(self) -> Sizes:
        cells, wide = self.cells, 2 * self.cells
        shapes: Sizes = {"embedding": (self.units, self.embedding)}
        for layer in range(self.layers):
            inputs = (wide if layer else 3 * BANDS) * (2 if layer < self.halvings else 1)
            shapes |= _affine(f"listener_{layer}_input", inputs, 8 * cells)
            shapes[f"listener_{layer}_recurrent"] = (2, cells, 4 * cells)
        shapes |= _affine("keys", wide, cells) | {"query": (wide, cells), "energy": (cells, 1)}
        shapes |= {"filters": (self.reach, self.filters), "location": (self.filters, cells)}
        shapes |= _affine("unit_input", self.embedding, 4 * wide)
        shapes |= {"speller_recurrent": (2 * wide, 4 * wide)} | _affine("deep", 2 * wide, cells)
        shapes |= {"output": (self.units, cells), "output_bias": (self.units,)}
        return shapes | _affine("ctc", wide, self.units)

    def initial_parameters(self, seed: int) -> Parameters:
        parameters = super().initial_parameters(seed)
        for layer in range(self.layers):
            parameters[f"listener_{layer}_input_bias"].reshape(2, 4, -1)[:, 1] = FORGET_BIAS
        parameters["unit_input_bias"].reshape(4, -1)[1] = FORGET_BIAS
        return parameters


def shape_of(kind: str, sizes: Mapping[str, Any]) -> Shape:
    """From what a model's folder says."""
    if kind == TranslationShape.kind:
        return TranslationShape(**{**sizes, "lm": sizes["lm"] and LSTMShape(**sizes["lm"])})
    return {LSTMShape.kind: LSTMShape, SpeechShape.kind: SpeechShape}[kind](**sizes)


def _affine(name: str, inputs: int, outputs: int) -> Sizes:
    return {name: (inputs, outputs), f"{name}_bias": (outputs,)}
