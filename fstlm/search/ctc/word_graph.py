"""The word graph that the CTC search grows, and the lattice that is extracted from it.

A token points to a state, which stands for all the word sequences that led to it. When two tokens
recombine, the survivor gets a state with the incoming arcs of both. Arcs that differ only in their
alignment become one arc, with the best alignment. So every path has the cost of a real alignment,
and a word is not repeated for each frame at which it might end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Floats, Ints, concat_ranges
from fstlm.lattice.order import trim_and_sort
from fstlm.search.ctc.records import (
    NONE,
    START_STATE,
    Record,
    Records,
    WordGraph,
    inner_kernel,
    mix_hash,
    search_kernel,
)

COST_RESOLUTION = 1e-5  # states are equivalent if their arcs' costs agree to this


class PrunedGraph(NamedTuple):
    """The part of a word graph that lies within the lattice beam, in the order of a Lattice.

    Attributes:
        arcs: `ARC` records, sorted by their new source state.
        source: [arcs], the new source states.
        target: [arcs], the new target states.
        costs: [arcs], the weighted costs.
    """

    arcs: Records
    source: Ints
    target: Ints
    costs: Floats


@inner_kernel
def add_word_arc(
    graph: WordGraph, token: Record, word: int, lm_cost: float, hotword_cost: float
) -> int:
    """Add an arc for a token's unfinished word, and return the new state that it enters.

    `word` is the LM's ID for it. The token's cost must already include the word's costs.
    """
    usage = graph.usage[0]
    if not _has_room(graph, 1):
        return token.state
    arc = graph.arcs[usage.arcs]
    arc.extra_cost = 0.0
    arc.lm_cost = lm_cost
    arc.hotword_cost = hotword_cost
    word_hash = mix_hash(token.spelling, word + 1)
    arc.signature = mix_hash(graph.states[token.state].signature, word_hash)
    arc.spelling = token.spelling
    arc.source = token.state
    arc.link = token.link
    arc.start_frame = token.start_frame
    arc.end_frame = token.end_frame
    return _add_state(graph, token.cost, usage.arcs + 1)


@inner_kernel
def merge_states(
    graph: WordGraph, winner: int, loser: int, margin: float, parameters: Record
) -> int:
    """Return a state with the incoming arcs of both states, where the loser's cost `margin` more.

    Of two arcs with the same source and word, the one with the lower cost is kept. The result is
    the winner itself if the loser adds nothing.
    """
    arcs = graph.arcs
    first = graph.states[winner]
    second = graph.states[loser]
    if not margin < parameters.lattice_beam or first.signature == second.signature:
        return winner
    if not _has_room(graph, first.end_arc - first.first_arc + second.end_arc - second.first_arc):
        return winner

    # Merge the two sorted lists of arcs into the free space.
    start = graph.usage[0].arcs
    end = start
    next_first = first.first_arc
    next_second = second.first_arc
    is_changed = False
    while end - start < parameters.max_incoming_arcs:
        first_cost = np.inf
        second_cost = np.inf
        if next_first < first.end_arc:
            first_cost = arcs[next_first].extra_cost
        if next_second < second.end_arc:
            second_cost = arcs[next_second].extra_cost + margin
        if min(first_cost, second_cost) >= parameters.lattice_beam:
            break
        if second_cost >= parameters.lattice_beam and not is_changed:
            return winner
        # An arc is a duplicate if the other list has already given one like it.
        is_from_loser = second_cost < first_cost
        if is_from_loser:
            arc = next_second
            next_second += 1
            is_duplicate = _has_signature(arcs, first.first_arc, next_first, arcs[arc].signature)
        else:
            arc = next_first
            next_first += 1
            is_duplicate = _has_signature(arcs, second.first_arc, next_second, arcs[arc].signature)
        if not is_duplicate:
            arcs[end] = arcs[arc]
            arcs[end].extra_cost = min(first_cost, second_cost)
            end += 1
            is_changed |= is_from_loser
    return _add_state(graph, first.cost, end) if is_changed else winner


@inner_kernel
def _has_room(graph: WordGraph, arc_count: int) -> bool:
    """Return whether a state and this many arcs fit. If not, flag the graph as full."""
    usage = graph.usage[0]
    if usage.states == len(graph.states) or usage.arcs + arc_count > len(graph.arcs):
        usage.is_full = True
    return not usage.is_full


@inner_kernel
def _has_signature(arcs: Records, start: int, end: int, signature: int) -> bool:
    """Return whether any of the arcs from `start` up to `end` has this signature."""
    while start < end and arcs[start].signature != signature:
        start += 1
    return start < end


@inner_kernel
def _add_state(graph: WordGraph, cost: float, end_arc: int) -> int:
    """Add a state whose incoming arcs were just written, up to `end_arc`, and return it."""
    usage = graph.usage[0]
    state = graph.states[usage.states]
    state.cost = cost
    state.first_arc = usage.arcs
    state.end_arc = end_arc
    state.signature = 0
    state.depth = 0
    for index in range(usage.arcs, end_arc):
        arc = graph.arcs[index]
        rounded_cost = int(arc.extra_cost / COST_RESOLUTION + 0.5)
        state.signature ^= mix_hash(arc.signature, rounded_cost)
        state.depth = max(state.depth, graph.states[arc.source].depth + 1)
    usage.arcs = end_arc
    usage.states += 1
    return usage.states - 1


def prune_graph(graph: WordGraph, final_state: int, beam: float) -> PrunedGraph:
    """Keep the arcs on paths within `beam` of the best, and merge equivalent states."""
    slack = compute_slack(graph, np.array([final_state]), beam)
    kept = np.flatnonzero(slack < np.inf)
    states = graph.states.take(kept)

    # Sorting by depth is topological. Among equivalent states, the one on the best path comes
    # first and stands for the others, so that the best path keeps its own word times.
    order = np.lexsort((slack[kept], states["signature"], states["depth"]))
    kept = kept[order]
    states = states.take(order)
    is_first = np.ones(len(kept), np.bool_)
    is_first[1:] = states["signature"][1:] != states["signature"][:-1]
    new_state = np.empty(len(slack), np.int64)
    new_state[kept] = np.cumsum(is_first) - 1
    states = states.compress(is_first)
    state_slack = slack[kept[is_first]]

    arc_counts = states["end_arc"] - states["first_arc"]
    indices = concat_ranges(states["first_arc"], arc_counts)
    target = np.repeat(np.arange(len(states)), arc_counts)
    is_in_beam = state_slack[target] + graph.arcs["extra_cost"][indices] <= beam
    indices = indices[is_in_beam]
    source = new_state[graph.arcs["source"][indices]]
    target = target[is_in_beam]

    # Rounding at the edge of the beam can leave a dead end, which this removes.
    subgraph = trim_and_sort(source, target, START_STATE, len(states) - 1)
    arcs = graph.arcs.take(indices[subgraph.arcs])
    state_costs = states["cost"]
    costs = (state_costs[target] - state_costs[source])[subgraph.arcs] + arcs["extra_cost"]
    return PrunedGraph(arcs, subgraph.source, subgraph.target, costs)


def compute_slack(graph: WordGraph, last_states: Ints, beam: float) -> Floats:
    """Return the least extra cost of a path through each state to any of `last_states`.

    It is infinite for a state that is on no path within `beam` of the best to the same last state.
    """
    slack = np.full(graph.usage["states"][0], np.inf)
    slack[last_states] = 0
    _propagate_slack(graph.states, graph.arcs, beam, slack)
    return slack


@search_kernel
def _propagate_slack(states: Records, arcs: Records, beam: float, slack: Floats) -> None:
    """Pass the slack back along the arcs, in place."""
    for state in range(len(slack) - 1, 0, -1):
        if slack[state] < np.inf:
            for index in range(states[state].first_arc, states[state].end_arc):
                arc = arcs[index]
                arc_slack = slack[state] + arc.extra_cost
                if arc_slack <= beam and arc_slack < slack[arc.source]:
                    slack[arc.source] = arc_slack


def best_arcs(graph: WordGraph, final_state: int) -> Records:
    """Return the `ARC` records of the best path: one for each word, and then the closing arc."""
    path = np.empty(graph.states[final_state]["depth"], np.int64)
    start = _trace_back(graph.states, graph.arcs, final_state, path)
    return graph.arcs.take(path[start:])


@search_kernel
def _trace_back(states: Records, arcs: Records, state: int, path: Ints) -> int:
    """Fill the end of `path` with the arcs of the best path to `state`, and return their start."""
    position = len(path)
    while state != START_STATE:
        position -= 1
        path[position] = states[state].first_arc
        state = arcs[path[position]].source
    return position


def spell_words(
    graph: WordGraph, last_links: Ints, first_byte: Ints, label_bytes: Ints
) -> list[str]:
    """Return the words that end at the given links. A link of NONE gives the empty string.

    Label `n` writes `label_bytes[first_byte[n] : first_byte[n + 1]]`.
    """
    size = _write_words(graph.links, last_links, first_byte, label_bytes, np.empty(0, np.uint8))
    reversed_text = np.empty(size, np.uint8)
    _write_words(graph.links, last_links, first_byte, label_bytes, reversed_text)
    text = reversed_text[::-1].tobytes().decode(errors="replace")  # byte pieces may be no UTF-8
    return text.split(" ")[:0:-1]


@search_kernel
def _write_words(
    links: Records,
    last_links: Ints,
    first_byte: Ints,
    label_bytes: Ints,
    output: NDArray[np.uint8],
) -> int:
    """Write each word's bytes backwards and then a space, as far as they fit. Return the size."""
    size = 0
    for word in range(len(last_links)):
        link = last_links[word]
        while link != NONE:
            label = links[link].label
            for index in range(first_byte[label + 1] - 1, first_byte[label] - 1, -1):
                if size < len(output):
                    output[size] = label_bytes[index]
                size += 1
            link = links[link].previous
        if size < len(output):
            output[size] = 32
        size += 1
    return size
