"""A network that attends to a source, as a Scorer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.units import START
from fstlm.lattice.arrays import Floats, Ints, offsets, padded
from fstlm.networks.attention import Encoded, Step
from fstlm.networks.backend import ops, tf
from fstlm.networks.network import Tensor
from fstlm.scorers.ctc import CTCScorer
from fstlm.scorers.recurrent import RecurrentScorer, compiled
from fstlm.scorers.slots import grown
from fstlm.scorers.trained import TrainedNetwork

PLACES_AT_ONCE = 8192  # of all the rows' sources, in one call
SPAN = np.dtype([("first", "i8"), ("length", "i8")])


class AttentionScorer(RecurrentScorer):
    """The annotations of all live sources lie end to end. A state has its span, and its attention.

    They are dropped when no state is left.
    """

    def __init__(self, model: TrainedNetwork, normaliser: float | None = None) -> None:
        super().__init__(model, normaliser)
        assert model.source
        network, self._source, self.reads = self._network, model.source, model.source.kind
        log_normalisers, keep = network.normaliser(normaliser), ops.convert_to_tensor
        width, keys = network.named["keys"].shape

        def encode(source: Tensor, lengths: Tensor) -> Sequence[Tensor]:
            encoded = network.encode(source, lengths, keep)
            return (*encoded, *network.first_step(encoded)[:2])

        def step(memory: Tensor, attention: Tensor, units: Tensor, *source: Tensor) -> Any:
            *tables, places, present = source
            annotations, own_keys = (tf.gather(table, places) for table in tables)
            context = ops.matmul(attention[:, None], annotations)[:, 0]
            embedded, gates = network.embed(units, keep)
            last, encoded = (
                Step(memory, attention, context),
                Encoded(annotations, own_keys, present),
            )
            memory, attention, context = network.move(last, units, gates, encoded)
            features = network.put_out(memory, context, embedded, keep).features
            return memory, features, log_normalisers(features), attention

        self.source_bytes = self._source.usual_bytes
        nothing: Any = self._source.nothing
        empty = self._source.encode(nothing)
        self._source_signature = (empty.dtype, None, None, *empty.shape[1:]), ("int32", None)
        self._encode = compiled(encode, *self._source_signature)
        self._step = compiled(
            step,
            *(("float32", None, network.memory_size), ("float32", None, None), ("int64", None)),
            *(("float32", None, width), ("float32", None, keys)),
            *(("int64", None, None), ("bool", None, None)),
        )

    def _clear(self, *_: NDArray[Any]) -> None:
        self._spans, self._attention = np.zeros(0, SPAN), np.zeros((0, 0), np.float32)
        super()._clear(self._spans)
        self._tables: list[Tensor] = []

    def max_output_length(self, source: Any) -> int:
        return self._source.max_output_length(source)

    def start(self) -> int:
        return int(self.start_from([self._source.nothing])[0])

    def start_from(self, sources: Sequence[Any]) -> Ints:
        states = self._slots.allocate(len(sources))
        for rows, encoded in self._in_batches(self._encode, sources):
            self._keep(states[rows], *encoded)
        for rows in self._batches(states):
            self._compute(states[rows], np.full(len(rows), START), states[rows])
        return states

    def advance(self, states: Ints, units: Ints) -> Ints:
        successors = super().advance(states, units)
        self._spans[successors] = self._spans[states]
        return successors

    def release(self, states: Ints) -> None:
        super().release(states)
        if not self._slots.in_use:
            self._clear()

    def attention(self, states: Ints) -> Floats:
        return self._attention[states, : self._spans["length"][states].max()].astype(np.float64)

    def places(self, source: Any) -> Sequence[str]:
        return self._source.places(source)

    def at_temperature(self, temperature: float) -> "AttentionScorer":
        model, outputs = self._model, {"output": self._vectors, "output_bias": self._bias}
        parameters = {**model.parameters, **{n: each / temperature for n, each in outputs.items()}}
        untied = replace(model.shape, tied=False)
        return AttentionScorer(replace(model, shape=untied, parameters=parameters))

    def ctc(self) -> CTCScorer | None:
        if not self._model.training.get("ctc"):
            return None
        network, keep = self._network, ops.convert_to_tensor

        def emit(source: Tensor, lengths: Tensor) -> Sequence[Tensor]:
            encoded = network.encode(source, lengths, keep)
            return network.emissions(encoded), encoded.present

        graph = compiled(emit, *self._source_signature)

        def emissions(sources: Sequence[Any]) -> list[Floats]:
            found: dict[int, Floats] = {}
            for rows, (logs, present) in self._in_batches(graph, sources):
                found |= {row: logs[n, present[n]] for n, row in enumerate(rows.tolist())}
            return [found[row] for row in range(len(sources))]

        return CTCScorer(self.encoding, emissions)

    def _in_batches(
        self, graph: Callable[..., Any], sources: Sequence[Any]
    ) -> Iterator[tuple[Ints, list[NDArray[Any]]]]:
        """The places of sources of like length, and what a graph makes of them."""
        encoded = self._source.encode_all(sources)
        sizes = np.array(list(map(len, encoded)))
        for rows in _alike(sizes):
            given = padded([encoded[row] for row in rows], 0), sizes[rows].astype(np.int32)
            yield rows, list(map(np.asarray, graph(*map(tf.constant, given))))

    def _keep(self, states: Ints, *encoded: NDArray[Any]) -> None:
        """Store what the encoder has made, and the step before the first."""
        annotations, keys, present, self._memory[states], attention = encoded
        lengths, known = present.sum(axis=1), len(self._tables[0]) if self._tables else 0
        self._spans["first"][states] = known + offsets(lengths)[:-1]
        self._spans["length"][states] = lengths
        tables = annotations[present], keys[present]
        olds = self._tables or [table[:0] for table in tables]
        self._tables = [tf.concat(pair, 0) for pair in zip(olds, tables, strict=True)]
        self._note(states, attention)

    def _note(self, states: Ints, attention: NDArray[Any]) -> None:
        self._attention = grown(self._attention, len(self._spans), attention.shape[1])
        self._attention[states] = 0
        self._attention[states, : attention.shape[1]] = attention

    def _batches(self, states: Ints) -> list[Ints]:
        return _alike(self._spans["length"][states], self._rows)

    def _run(self, states: Ints, units: Ints) -> Sequence[Tensor]:
        spans = self._spans[states]
        present = np.arange(spans["length"].max()) < spans["length"][:, None]
        places = spans["first"][:, None] + np.arange(present.shape[1]) * present
        last = self._memory[states], self._attention[states, : present.shape[1]], units
        return self._step(
            *map(tf.constant, last), *self._tables, tf.constant(places), tf.constant(present)
        )

    def _store(self, states: Ints, results: Sequence[NDArray[Any]]) -> None:
        super()._store(states, results[:-1])
        self._note(states, results[-1])


def _alike(lengths: Ints, max_rows: int = PLACES_AT_ONCE) -> list[Ints]:
    """Batches of rows with like lengths, so that little is padding."""
    order = np.argsort(lengths, kind="stable")
    shares = np.cumsum(lengths[order].clip(PLACES_AT_ONCE // max_rows)) // PLACES_AT_ONCE
    return np.split(order, 1 + np.flatnonzero(np.diff(shares))) if len(order) else []
