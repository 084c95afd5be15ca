"""The translation model of Gülçehre et al. (2015), perhaps with a language model fused into it."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from fstlm.networks.attention import AttentionNetwork, Encoded, Step
from fstlm.networks.backend import ops, tf
from fstlm.networks.cells import gru
from fstlm.networks.lstm import LSTMLayers
from fstlm.networks.network import Drop, Reading, Tensor
from fstlm.networks.shape import FUSED, TranslationShape


class TranslationNetwork(AttentionNetwork):
    """The decoder is two GRUs with one state: one reads the unit, and the other the context.

    The memory is that state, and then the language model's memory.
    """

    def __init__(self, shape: TranslationShape, parameters: Mapping[str, NDArray[Any]]) -> None:
        super().__init__(shape, parameters)
        self.shape, self.memory_size = shape, shape.cells
        self._scale = shape.embedding**0.5  # embeddings are small, as suits the softmax
        if shape.lm:
            lm = LSTMLayers(self, shape.lm, FUSED)
            with tf.init_scope():
                self._lm_step = lm.stepper()
            self.memory_size += lm.memory_size

    def annotate(self, source: Tensor, lengths: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        def cell(below: Tensor, recurrent: Tensor, state: list[Tensor]) -> list[Tensor]:
            return [gru(below, recurrent, *state)]

        flow = drop(self._scale * ops.take(self.named["source_embedding"], source, axis=0))
        for layer in range(self.shape.layers):
            flow = drop(self.both_ways(f"encoder_{layer}", cell, 1, flow, lengths))
        return flow, lengths

    def first_memory(self, encoded: Encoded) -> Tensor:
        lengths = ops.sum(ops.cast(encoded.present, "float32"), axis=1, keepdims=True)
        state = ops.tanh(self.affine("initial", ops.sum(encoded.annotations, axis=1) / lengths))
        return ops.pad(state, [[0, 0], [0, self.memory_size - self.shape.cells]])

    def embed(self, units: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        embedded = drop(self._scale * ops.take(self.named["embedding"], units, axis=0))
        return embedded, self.affine("unit_input", embedded)

    def move(self, last: Step, units: Tensor, gates: Tensor, encoded: Encoded) -> Step:
        state = last.memory[:, : self.shape.cells] if self.shape.lm else last.memory
        state = gru(gates, self.product(state, self.named["unit_recurrent"]), state)
        attention, context = self.attend(state, encoded)
        gates = self.affine("context_input", context)
        state = gru(gates, self.product(state, self.named["context_recurrent"]), state)
        if self.shape.lm:
            lm_memory, _ = self._lm_step(last.memory[:, self.shape.cells :], units)
            state = ops.concatenate([state, lm_memory], axis=1)
        return Step(state, attention, context)

    def put_out(self, memory: Tensor, context: Tensor, embedded: Tensor, drop: Drop) -> Reading:
        """The deep output layer. The language model's state joins it, scaled by the controller."""
        state, gauges = memory[:, : self.shape.cells], {}
        pieces = self.affine("deep", ops.concatenate([state, context, embedded], axis=1))
        if self.shape.lm:
            lm_state = memory[:, -2 * self.shape.lm.cells : -self.shape.lm.cells]
            gate = ops.sigmoid(self.affine("controller", lm_state))
            pieces += self.product(gate * drop(lm_state), self.named["deep_lm"])
            gauges = {"controller": gate[:, 0]}
        return Reading(memory, drop(ops.maximum(*ops.split(pieces, 2, axis=1))), gauges)
