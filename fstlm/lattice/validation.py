"""Checks of the arrays that a user gives to the constructor of a Lattice."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.assembly import FINAL, assemble_graph
from fstlm.lattice.graph import WORDS, Alignment, Graph, Tape


def validate(graph: Graph) -> Graph:
    """Return a graph that meets a Lattice's invariants, given one whose arcs may be in any order.

    Raises:
        InputError: if the arrays do not fit together, or do not lead from state 0 to the last.
    """
    graph = _with_checked_arrays(graph)
    if not graph.arcs:
        return graph
    end = _check_start_and_end(graph.source, graph.target)
    enters_end = graph.target == end
    if graph.labels[enters_end].any() or (graph.tape and graph.tape.labels[enters_end].any()):
        graph = _with_closing_arc(graph, end)
    else:
        graph = replace(graph, target=np.where(enters_end, FINAL, graph.target))
    return assemble_graph(
        Graph,
        graph.key,
        0,
        graph.source,
        graph.target,
        Tape(graph.labels, graph.symbols),
        graph.costs,
        tape=graph.tape,
        default_weights=graph.default_weights,
        times=graph.times,
        alignment=graph.alignment,
        error=graph.error,
        inputs=graph.inputs,
    )


def _with_checked_arrays(graph: Graph) -> Graph:
    """Convert each array to the type that the kernels take, and check its shape."""
    if WORDS in graph.costs:
        raise InputError(f"a cost cannot be called {WORDS!r}, which is the word count's name")
    arcs = np.size(graph.source)
    tape = graph.tape
    if tape:
        tape = replace(tape, labels=_as_indices(tape.labels, "tape.labels", arcs))
    if graph.alignment:
        _as_indices(graph.alignment.first, "alignment.first", arcs)
        _as_indices(graph.alignment.length, "alignment.length", arcs)
    costs = {name: _as_floats(cost, f"costs[{name!r}]", arcs) for name, cost in graph.costs.items()}
    return replace(
        graph,
        source=_as_indices(graph.source, "source", arcs),
        target=_as_indices(graph.target, "target", arcs),
        labels=_as_indices(graph.labels, "labels", arcs),
        costs=costs,
        tape=tape,
        times=None if graph.times is None else _as_floats(graph.times, "times", arcs, 2),
    )


def _as_floats(values: ArrayLike, name: str, *shape: int) -> Floats:
    """Return numbers as an array of this shape, whose first dimension is the number of arcs."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers") from error
    if array.shape != shape:
        raise InputError(f"{name} has the shape {array.shape}; {shape[0]} arcs need {shape}")
    return array


def _as_indices(values: ArrayLike, name: str, arcs: int) -> Ints:
    """Return an array with a state or a label for each arc."""
    numbers = _as_floats(values, name, arcs)
    is_valid = (numbers >= 0) & (numbers < 2**53) & (numbers == np.floor(numbers))
    if not is_valid.all():
        raise InputError(f"{name} takes integers from 0 up, not {numbers[is_valid.argmin()]:g}")
    return numbers.astype(np.int64)


def _check_start_and_end(source: Ints, target: Ints) -> int:
    """Check that paths start only in state 0 and end only in the last state. Return that state."""
    end = int(max(source.max(), target.max()))
    dead_ends = np.setdiff1d(target, np.append(source, end))
    other_starts = np.setdiff1d(source, np.append(target, 0))
    if end in source:
        problem = f"an arc leaves state {end}"
    elif 0 not in source:
        problem = "no arc leaves state 0"
    elif len(dead_ends):
        problem = f"no arc leaves state {dead_ends[0]}"
    elif len(other_starts):
        problem = f"no arc enters state {other_starts[0]}"
    else:
        return end
    raise InputError(f"every path must lead from state 0 to the last state, {end}, but {problem}")


def _with_closing_arc(graph: Graph, end: int) -> Graph:
    """Return the graph with one more arc, which has no label or cost and marks `end` as final."""
    tape, times, alignment = graph.tape, graph.times, graph.alignment
    if tape:
        tape = replace(tape, labels=np.append(tape.labels, 0))
    if times is not None:
        times = np.vstack((times, np.full(2, times.max())))
    if alignment:
        first = np.append(alignment.first, 0)
        alignment = Alignment(alignment.ids, first, np.append(alignment.length, 0))
    return replace(
        graph,
        source=np.append(graph.source, end),
        target=np.append(graph.target, FINAL),
        labels=np.append(graph.labels, 0),
        costs={name: np.append(cost, 0) for name, cost in graph.costs.items()},
        tape=tape,
        times=times,
        alignment=alignment,
    )
