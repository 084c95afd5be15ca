"""Each network's sizes and initial parameters, which are known without importing TensorFlow.

A shape's fields are stored in `model.json`, and its parameters' names in `parameters.npz`. Initial
values are drawn in the order in which the parameters are listed.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

# The ids of `<s>` and `</s>` in every encoding.
START = 0
END = 1
BLANK = START  # CTC's blank can share this id, since `<s>` is never predicted
MEL_BANDS = 80  # in each frame of filterbank features
FORGET_BIAS = 1.0
CONTROLLER_BIAS = -1.0
FUSED_LM_PREFIX = "lm_"  # starts the names of a fused language model's parameters

ParameterShapes = dict[str, tuple[int, ...]]
Parameters = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Shape(ABC):
    """The sizes that every kind of network has.

    Attributes:
        kind: the name of the kind of network, as `model.json` has it.
        units: the size of the output vocabulary.
        embedding: the width of a unit's embedding.
        cells: the width of a recurrent layer.
        layers: the number of recurrent layers.
        tied: whether the softmax uses the embedding as its weight matrix.
    """

    kind: ClassVar[str]
    units: int
    embedding: int
    cells: int
    layers: int
    tied: bool

    @abstractmethod
    def parameter_shapes(self) -> ParameterShapes:
        """Return the name and array shape of each parameter."""

    def is_trainable(self, name: str) -> bool:
        """Return whether training may change the parameter of this name."""
        return True

    def initial_parameters(self, seed: int) -> Parameters:
        """Draw each matrix uniformly, with variance 1 / its fan-in. Biases start at zero."""
        random = np.random.default_rng(seed)
        parameters = {}
        for name, size in self.parameter_shapes().items():
            if len(size) == 1:
                limit = 0.0
            elif name.endswith(("embedding", "output")):  # these have a row for each unit
                limit = np.sqrt(3 / size[-1])
            else:
                limit = np.sqrt(3 / size[-2])
            parameters[name] = random.uniform(-limit, limit, size).astype(np.float32)
        return parameters


@dataclass(frozen=True)
class LSTMShape(Shape):
    """The sizes of a language model: LSTM layers between an embedding and a softmax.

    If the embedding and the softmax are tied, a projection brings the top layer to their width.
    """

    kind = "lstm"

    def recurrent_shapes(self) -> ParameterShapes:
        """Return the shapes of the embedding and the LSTM layers, without the softmax.

        Gates are in Keras's order: input, forget, candidate, output.
        """
        shapes: ParameterShapes = {"embedding": (self.units, self.embedding)}
        for layer in range(self.layers):
            inputs = self.cells if layer else self.embedding
            shapes[f"input_{layer}"] = (inputs, 4 * self.cells)
            shapes[f"recurrent_{layer}"] = (self.cells, 4 * self.cells)
            shapes[f"bias_{layer}"] = (4 * self.cells,)
        return shapes

    def parameter_shapes(self) -> ParameterShapes:
        shapes = self.recurrent_shapes()
        if self.tied:
            shapes["projection"] = (self.cells, self.embedding)
        else:
            shapes["output"] = (self.units, self.cells)
        shapes["output_bias"] = (self.units,)
        return shapes

    def initial_parameters(self, seed: int) -> Parameters:
        parameters = super().initial_parameters(seed)
        for layer in range(self.layers):
            _set_forget_bias(parameters[f"bias_{layer}"])
        return parameters


@dataclass(frozen=True)
class TranslationShape(Shape):
    """The sizes of an MT network. `layers` counts the encoder's layers.

    GRU gates are in the order reset, update, candidate.

    Attributes:
        source_units: the size of the source vocabulary.
        lm: the sizes of the language model that is fused into the deep output layer, if any.
    """

    kind = "translation"
    source_units: int
    lm: LSTMShape | None = None

    def parameter_shapes(self) -> ParameterShapes:
        cells = self.cells
        annotation_width = 2 * cells
        maxout_width = 2 * self.embedding

        # The encoder.
        shapes: ParameterShapes = {"source_embedding": (self.source_units, self.embedding)}
        for layer in range(self.layers):
            inputs = annotation_width if layer else self.embedding
            shapes |= _affine(f"encoder_{layer}_input", inputs, 2 * 3 * cells)
            shapes[f"encoder_{layer}_recurrent"] = (2, cells, 3 * cells)

        # The decoder and its attention.
        shapes |= _affine("initial", annotation_width, cells)
        shapes |= _affine("keys", annotation_width, cells)
        shapes["query"] = (cells, cells)
        shapes["energy"] = (cells, 1)
        shapes["embedding"] = (self.units, self.embedding)
        shapes |= _affine("unit_input", self.embedding, 3 * cells)
        shapes["unit_recurrent"] = (cells, 3 * cells)
        shapes |= _affine("context_input", annotation_width, 3 * cells)
        shapes["context_recurrent"] = (cells, 3 * cells)

        # The output layer.
        shapes |= _affine("deep", cells + annotation_width + self.embedding, maxout_width)
        shapes["output_bias"] = (self.units,)
        if not self.tied:
            shapes["output"] = (self.units, self.embedding)

        if self.lm:
            for name, size in self.lm.recurrent_shapes().items():
                shapes[FUSED_LM_PREFIX + name] = size
            shapes |= _affine("controller", self.lm.cells, 1)
            shapes["deep_lm"] = (self.lm.cells, maxout_width)
        return shapes

    def is_trainable(self, name: str) -> bool:
        """Under deep fusion, train only the output layer and the controller. Else train all."""
        return not self.lm or name.startswith(("deep", "output", "controller"))

    def fused_parameters(
        self, translation_parameters: Mapping[str, Any], lm_parameters: Mapping[str, Any]
    ) -> Parameters:
        """Combine two models' parameters, as the starting point of deep fusion.

        The new matrices are zero, so the language model has no effect until they are trained.
        """
        known = {FUSED_LM_PREFIX + name: array for name, array in lm_parameters.items()}
        known.update(translation_parameters)
        known["controller_bias"] = np.array([CONTROLLER_BIAS])
        return {
            name: known.get(name, np.zeros(size)) for name, size in self.parameter_shapes().items()
        }


@dataclass(frozen=True)
class SpeechShape(Shape):
    """The sizes of an ASR network.

    `layers` and `cells` are the encoder's, for each direction. The decoder has twice as many cells.

    Attributes:
        pyramid_layers: how many of the encoder's first layers halve the frame rate.
        filters: the number of convolution filters over the previous step's attention.
        reach: the width of those filters, in encoder frames.
    """

    kind = "speech"
    pyramid_layers: ClassVar[int] = 2
    filters: int = 10
    reach: int = 15

    def parameter_shapes(self) -> ParameterShapes:
        cells = self.cells
        annotation_width = 2 * cells
        decoder_cells = 2 * cells
        shapes: ParameterShapes = {"embedding": (self.units, self.embedding)}

        # The encoder. Its input is the filterbanks, their deltas and their double deltas.
        for layer in range(self.layers):
            inputs = annotation_width if layer else 3 * MEL_BANDS
            if layer < self.pyramid_layers:
                inputs *= 2
            shapes |= _affine(f"listener_{layer}_input", inputs, 2 * 4 * cells)
            shapes[f"listener_{layer}_recurrent"] = (2, cells, 4 * cells)

        # The attention.
        shapes |= _affine("keys", annotation_width, cells)
        shapes["query"] = (decoder_cells, cells)
        shapes["energy"] = (cells, 1)
        shapes["filters"] = (self.reach, self.filters)
        shapes["location"] = (self.filters, cells)

        # The decoder, and the two output layers.
        shapes |= _affine("unit_input", self.embedding, 4 * decoder_cells)
        shapes["speller_recurrent"] = (decoder_cells + annotation_width, 4 * decoder_cells)
        shapes |= _affine("deep", decoder_cells + annotation_width, cells)
        shapes["output"] = (self.units, cells)
        shapes["output_bias"] = (self.units,)
        shapes |= _affine("ctc", annotation_width, self.units)
        return shapes

    def initial_parameters(self, seed: int) -> Parameters:
        parameters = super().initial_parameters(seed)
        for layer in range(self.layers):
            for direction_biases in np.split(parameters[f"listener_{layer}_input_bias"], 2):
                _set_forget_bias(direction_biases)
        _set_forget_bias(parameters["unit_input_bias"])
        return parameters


def shape_from_json(kind: str, sizes: Mapping[str, Any]) -> Shape:
    """Build a shape from the `kind` and `shape` entries of a `model.json`."""
    if kind == TranslationShape.kind:
        lm = sizes["lm"] and LSTMShape(**sizes["lm"])
        return TranslationShape(**{**sizes, "lm": lm})
    shape_class = {LSTMShape.kind: LSTMShape, SpeechShape.kind: SpeechShape}[kind]
    return shape_class(**sizes)


def _affine(name: str, inputs: int, outputs: int) -> ParameterShapes:
    """Return the shapes of a matrix and its bias."""
    return {name: (inputs, outputs), f"{name}_bias": (outputs,)}


def _set_forget_bias(gate_biases: NDArray[np.float32]) -> None:
    """Set the forget gate's quarter of an LSTM's biases to `FORGET_BIAS`, in place."""
    gate_biases.reshape(4, -1)[1] = FORGET_BIAS
