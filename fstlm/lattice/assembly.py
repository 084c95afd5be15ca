"""From the arcs that a file lists, in any order and with any faults, to a Lattice."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Graph, Tape
from fstlm.lattice.symbols import Symbols, symbols_in_use

AnyGraph = TypeVar("AnyGraph", bound=Graph)

FINAL = -1  # as the target of an arc, it makes that arc its source's final costs
INFINITE = 1e30  # some tools write the largest float for infinity, and sums of those overflow


def assemble_graph(
    kind: type[AnyGraph],
    key: str,
    start: int,
    source: Ints,
    target: Ints,
    words: Tape,
    costs: Mapping[str, Floats],
    **rest: Any,
) -> AnyGraph:
    """Check, trim and sort. An arc with an infinite cost is no arc; a negative start is none.

    Args:
        kind: the class to build.
        rest: further fields of the Lattice.
    """
    possible = np.ones(len(source), np.bool_)
    # What has no weight rules out nothing.
    idle = [name for name, weight in rest.get("default_weights", {}).items() if not weight]
    costs = {n: c.clip(-INFINITE / 2, INFINITE / 2) if n in idle else c for n, c in costs.items()}
    for cost in costs.values():
        if not cost.min(initial=0) > -INFINITE:
            state = source[np.argmin(cost > -INFINITE)]
            raise InputError(f"state {state} has a weight that is NaN or minus infinity")
        possible &= cost < INFINITE
    end = max(start, source.max(initial=0), target.max(initial=0)) + 1
    if end > 2 * len(source) + 1 and start >= 0:  # the numbers are sparse, and may be huge
        numbers = np.unique(np.concatenate(([start], source, target[target != FINAL])))
        start, source = int(np.searchsorted(numbers, start)), np.searchsorted(numbers, source)
        target, end = (
            np.where(target == FINAL, FINAL, np.searchsorted(numbers, target)),
            len(numbers),
        )
    words = _trimmed(words)
    if rest.get("tape"):
        rest["tape"] = _trimmed(rest["tape"])
    target = np.where(target == FINAL, end, target)
    loose = kind(key, source, target, words.labels, costs, words.symbols, **rest)
    if start < 0:
        return loose.connect(source[:0], 0, 1)
    return loose.connect(np.flatnonzero(possible), start, int(end))


def choose_sides(inputs: Tape, outputs: Tape, symbols: Symbols | None) -> tuple[Tape, Tape | None]:
    """A transducer's words, and its other side if that differs.

    The words are the output side, but the input side of a subword lattice. `symbols` names them
    unless they have a table of their own.
    """
    if outputs.fingerprint:
        return Tape(inputs.labels, inputs.symbols or symbols), outputs
    tables = inputs.symbols, outputs.symbols
    if np.array_equal(inputs.labels, outputs.labels) and (None in tables or tables[0] == tables[1]):
        return Tape(outputs.labels, outputs.symbols or inputs.symbols or symbols), None
    return Tape(outputs.labels, outputs.symbols or symbols), inputs


def _trimmed(tape: Tape) -> Tape:
    if tape.labels.min(initial=0) < 0:
        raise InputError(f"label {tape.labels.min()} is negative")
    if tape.symbols is None:
        return tape
    labels, symbols = symbols_in_use(tape.labels, tape.symbols)
    return replace(tape, labels=labels, symbols=symbols)
