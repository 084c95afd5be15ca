"""Listen, Attend and Spell (Chan et al. 2015), with location-aware attention and a CTC output."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from fstlm.networks.attention import AttentionNetwork, Encoded, Step
from fstlm.networks.backend import ops
from fstlm.networks.cells import lstm
from fstlm.networks.network import Drop, Reading, Tensor
from fstlm.networks.shape import BLANK, END, SpeechShape


class SpeechNetwork(AttentionNetwork):
    """The memory is the speller's output and then its cell."""

    def __init__(self, shape: SpeechShape, parameters: Mapping[str, NDArray[Any]]) -> None:
        super().__init__(shape, parameters)
        self.shape, self.memory_size = shape, 4 * shape.cells

    def annotate(self, source: Tensor, lengths: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        def cell(below: Tensor, recurrent: Tensor, state: list[Tensor]) -> list[Tensor]:
            return lstm(below + recurrent, state[1])

        flow = source
        for layer in range(self.shape.layers):
            if layer < self.shape.halvings:
                flow, lengths = _in_pairs(flow), (lengths + 1) // 2
            flow = drop(self.both_ways(f"listener_{layer}", cell, 2, flow, lengths))
        return flow, lengths

    def first_memory(self, encoded: Encoded) -> Tensor:
        return ops.tile(ops.zeros_like(encoded.annotations[:, 0]), (1, 2))

    def embed(self, units: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        scale = self.shape.embedding**0.5
        embedded = drop(scale * ops.take(self.named["embedding"], units, axis=0))
        return embedded, self.affine("unit_input", embedded)

    def move(self, last: Step, units: Tensor, gates: Tensor, encoded: Encoded) -> Step:
        output, cell = ops.split(last.memory, 2, axis=1)
        known = ops.concatenate([output, last.context], axis=1)
        output, cell = lstm(gates + self.product(known, self.named["speller_recurrent"]), cell)
        seen = ops.conv(last.attention[:, :, None], self.named["filters"][:, None], padding="same")
        attention, context = self.attend(
            output, encoded, self.product(seen, self.named["location"])
        )
        return Step(ops.concatenate([output, cell], axis=1), attention, context)

    def put_out(self, memory: Tensor, context: Tensor, embedded: Tensor, drop: Drop) -> Reading:
        known = ops.concatenate([drop(memory[:, : 2 * self.shape.cells]), context], axis=1)
        return Reading(memory, ops.tanh(self.affine("deep", known)))

    def decode(self, inputs: Tensor, encoded: Encoded, drop: Drop) -> Reading:
        return super().decode(inputs, encoded, drop)._replace(ctc=self._ctc_costs(inputs, encoded))

    def emissions(self, encoded: Encoded) -> Tensor:
        """[batch, places, units]: CTC's log probabilities."""
        return ops.log_softmax(self.affine("ctc", encoded.annotations))

    def _ctc_costs(self, inputs: Tensor, encoded: Encoded) -> Tensor:
        """[batch]; 0 for a row that has too few places for its units."""
        labels = ops.transpose(ops.where(inputs > END, inputs, BLANK))  # the first is `<s>`
        labels = ops.roll(labels, -1, axis=1)
        repeats = (labels[:, 1:] == labels[:, :-1]) & (labels[:, 1:] != BLANK)
        units, repeated, places = (
            ops.sum(ops.cast(flags, "int32"), axis=1)
            for flags in (labels != BLANK, repeats, encoded.present)
        )
        fits = units + repeated <= places
        units = ops.where(fits, units, 0)
        costs = ops.ctc_loss(labels, self.emissions(encoded), units, places, mask_index=BLANK)
        return ops.where(fits, costs, 0.0)


def _in_pairs(flow: Tensor) -> Tensor:
    """Half as many places, twice as wide."""
    flow = ops.pad(flow, [[0, ops.shape(flow)[0] % 2], [0, 0], [0, 0]])
    return ops.concatenate([flow[::2], flow[1::2]], axis=2)
