"""Garbage collection in the word graph, which keeps it in proportion to the final lattice."""

import numpy as np

from fstlm.lattice.arrays import Floats, Ints
from fstlm.search.ctc.records import NONE, Records, WordGraph, search_kernel
from fstlm.search.ctc.word_graph import compute_slack


def collect_garbage(graph: WordGraph, tokens: Records, lattice_beam: float) -> None:
    """Remove all that is not within the lattice beam of some token, and update the tokens."""
    slack = compute_slack(graph, tokens["state"], lattice_beam)
    new_states = np.empty(len(slack), np.int64)
    _compact_states(graph, slack, lattice_beam, new_states)
    tokens["state"] = new_states[tokens["state"]]

    # The extra last element is the new index of NONE.
    new_links = np.full(graph.usage["links"][0] + 1, NONE)
    arcs = graph.arcs[: graph.usage["arcs"][0]]
    new_links[arcs["link"]] = 0
    new_links[tokens["link"]] = 0
    new_links[NONE] = NONE
    _compact_links(graph, new_links)
    arcs["link"] = new_links[arcs["link"]]
    tokens["link"] = new_links[tokens["link"]]


@search_kernel
def _compact_states(graph: WordGraph, slack: Floats, beam: float, new_states: Ints) -> None:
    """Move the states and arcs that are within the beam to the front, and fill in `new_states`."""
    states, arcs, _, usages = graph
    usage = usages[0]
    usage.states = 0
    usage.arcs = 0
    for old_state in range(len(slack)):
        if slack[old_state] == np.inf:
            continue
        first_arc = usage.arcs
        for index in range(states[old_state].first_arc, states[old_state].end_arc):
            if slack[old_state] + arcs[index].extra_cost <= beam:
                arcs[usage.arcs] = arcs[index]
                arcs[usage.arcs].source = new_states[arcs[index].source]
                usage.arcs += 1
        states[usage.states] = states[old_state]
        states[usage.states].first_arc = first_arc
        states[usage.states].end_arc = usage.arcs
        new_states[old_state] = usage.states
        usage.states += 1


@search_kernel
def _compact_links(graph: WordGraph, new_links: Ints) -> None:
    """Move the links in use to the front, and fill in their new indices.

    On entry, `new_links` is NONE except at the last link of each word that is in use.
    """
    links = graph.links
    old_count = graph.usage[0].links
    for link in range(old_count - 1, -1, -1):
        if new_links[link] != NONE and links[link].previous != NONE:
            new_links[links[link].previous] = 0
    count = 0
    for link in range(old_count):
        if new_links[link] != NONE:
            links[count].label = links[link].label
            links[count].previous = new_links[links[link].previous]
            new_links[link] = count
            count += 1
    graph.usage[0].links = count
