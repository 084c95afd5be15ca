"""An encoder, and a decoder that attends to it (Bahdanau et al. 2015)."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fstlm.networks.backend import ops, scan
from fstlm.networks.network import Drop, Network, Reading, Tensor

HIDDEN = -1e9  # as an energy


class Encoded(NamedTuple):
    """A source for each row. Here the batch comes first."""

    annotations: Tensor  # [batch, places, width]
    keys: Tensor  # [batch, places, keys]: their part in the energies
    present: Tensor  # [batch, places]


class Step(NamedTuple):
    memory: Tensor
    attention: Tensor  # [batch, places]
    context: Tensor  # the annotations, weighted by that


Cell = Callable[[Tensor, Tensor, list[Tensor]], list[Tensor]]


class AttentionNetwork(Network):
    """A subclass says how a source is annotated, how the decoder moves, and what it puts out."""

    @abstractmethod
    def annotate(self, source: Tensor, lengths: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        """Annotations, [places, batch, width], and how many each row has."""

    @abstractmethod
    def first_memory(self, encoded: Encoded) -> Tensor: ...

    @abstractmethod
    def embed(self, units: Tensor, drop: Drop) -> tuple[Tensor, Tensor]:
        """The units' embeddings, and their part in the decoder's gates."""

    @abstractmethod
    def move(self, last: Step, units: Tensor, gates: Tensor, encoded: Encoded) -> Step:
        """Read one unit in each row."""

    @abstractmethod
    def put_out(self, memory: Tensor, context: Tensor, embedded: Tensor, drop: Drop) -> Reading:
        """From rows of steps, [n, ...], with the embeddings of the units that they read."""

    def encode(self, source: Tensor, lengths: Tensor, drop: Drop) -> Encoded:
        annotations, lengths = self.annotate(source, lengths, drop)
        present = ops.transpose(present_in(annotations, lengths))
        annotations = ops.transpose(annotations, (1, 0, 2))
        return Encoded(annotations, self.affine("keys", annotations), present)

    def first_step(self, encoded: Encoded) -> Step:
        """With the attention on the first place."""
        on_first = ops.cast(ops.cumsum(ops.ones_like(encoded.present, "int32"), 1) == 1, "float32")
        return Step(self.first_memory(encoded), on_first, encoded.annotations[:, 0])

    def attend(self, query: Tensor, encoded: Encoded, more: Tensor = 0.0) -> tuple[Tensor, Tensor]:
        """The attention and its context. `more` is a further part in each place's energy."""
        hidden = encoded.keys + (self.product(query, self.named["query"])[:, None] + more)
        energies = self.product(ops.tanh(hidden), self.named["energy"])[:, :, 0]
        attention = ops.softmax(ops.where(encoded.present, energies, HIDDEN), axis=1)
        return attention, ops.matmul(attention[:, None], encoded.annotations)[:, 0]

    def read(self, memory: Tensor, inputs: Tensor, source: Sequence[Tensor], drop: Drop) -> Reading:
        encoded = self.encode(source[0], source[1][0], drop)
        return self.decode(inputs, encoded, drop)._replace(memory=memory)

    def decode(self, inputs: Tensor, encoded: Encoded, drop: Drop) -> Reading:
        embedded, gates = self.embed(inputs, drop)
        first, given = self.first_step(encoded), (inputs, gates)
        steps = scan(lambda last, each: self.move(last, each[0], each[1], encoded), first, given)
        memory, context, embedded = (
            ops.reshape(each, (-1, each.shape[-1]))
            for each in (steps.memory, steps.context, embedded)
        )
        return self.put_out(memory, context, embedded, drop)

    def both_ways(self, name: str, cell: Cell, parts: int, flow: Tensor, lengths: Tensor) -> Tensor:
        """A bidirectional layer, whose two directions move as one batch of two.

        Args:
            cell: gives the next state, of so many `parts`, from the gates' inputs and the last.
        """
        forward, backward = ops.split(self.affine(f"{name}_input", flow), 2, axis=2)
        present = ops.cast(present_in(flow, lengths), "float32")[:, :, None]
        gates = ops.stack([forward, ops.flip(backward, 0)], axis=1)
        kept = ops.stack([present, ops.flip(present, 0)], axis=1)  # padding leaves a state at 0
        recurrent = self.named[f"{name}_recurrent"]

        def move(state: list[Tensor], given: list[Tensor]) -> list[Tensor]:
            moved = cell(given[0], self.product(state[0], recurrent), state)
            return [part * given[1] for part in moved]

        nothing = ops.zeros_like(gates[0, :, :, : recurrent.shape[1]])
        outputs, *_ = scan(move, [nothing] * parts, [gates, kept])
        return ops.concatenate([outputs[:, 0], ops.flip(outputs[:, 1], 0)], axis=2)


def present_in(flow: Tensor, lengths: Tensor) -> Tensor:
    """[places, batch], False for padding."""
    return ops.arange(ops.shape(flow)[0], dtype="int32")[:, None] < lengths
