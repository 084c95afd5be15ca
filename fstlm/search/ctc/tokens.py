"""Operations on the tokens of one frame: recombination and pruning."""

import numpy as np

from fstlm.lattice.arrays import Ints
from fstlm.search.ctc.records import (
    START_STATE,
    Record,
    TokenSet,
    WordGraph,
    inner_kernel,
    mix_hash,
)
from fstlm.search.ctc.word_graph import merge_states

HISTOGRAM_BINS = 128  # across the beam, to find the cutoff that leaves `max_active` tokens
BEAM_MARGIN = 0.5  # what the next frame's beam adds to the one that `max_active` allowed


@inner_kernel
def clear_tokens(token_set: TokenSet, cutoff: float, beam: float) -> None:
    """Empty the set. It will accept tokens within `beam` of its best, up to `cutoff`."""
    usage = token_set.usage[0]
    usage.base += usage.size + 1
    usage.size = 0
    usage.cutoff = cutoff
    usage.beam = beam


@inner_kernel
def prepare_token(token_set: TokenSet, parent: Record, added_cost: float) -> Record:
    """Return a copy of `parent` with a higher cost, to be changed and passed to `add_prepared`."""
    size = token_set.usage[0].size
    token_set.tokens[size] = parent
    token = token_set.tokens[size]
    token.cost += added_cost
    token.estimate += added_cost
    return token


@inner_kernel
def add_prepared(token_set: TokenSet, graph: WordGraph, parameters: Record) -> None:
    """Add the prepared token if it is within the beam, or recombine it with its equal."""
    tokens = token_set.tokens
    slots = token_set.slots
    usage = token_set.usage[0]
    token = tokens[usage.size]
    if token.estimate > usage.cutoff:
        return
    usage.cutoff = min(usage.cutoff, token.estimate + usage.beam)

    # The start state has no incoming arcs to merge, so its tokens recombine only with each other.
    flags = 2 * token.boundary + (token.state == START_STATE)
    small_fields = (np.int64(token.phrase_state) << 32) + 8 * (token.label + 1) + flags
    key = mix_hash(mix_hash(token.spelling, token.lm_state), small_fields)
    token.key = key
    slot = key & (len(slots) - 1)
    index = slots[slot] - usage.base
    while index >= 0 and tokens[index].key != key:
        slot = (slot + 1) & (len(slots) - 1)
        index = slots[slot] - usage.base

    if index >= 0:
        rival = tokens[index]
        winner_state = rival.state
        loser_state = token.state
        margin = token.cost - rival.cost
        if margin < 0:
            winner_state, loser_state = loser_state, winner_state
            tokens[index] = token
        rival.state = merge_states(graph, winner_state, loser_state, abs(margin), parameters)
    elif usage.size + 1 < len(tokens):
        slots[slot] = usage.base + usage.size
        usage.size += 1
    else:
        usage.is_full = True


@inner_kernel
def prune_tokens(
    expanded: TokenSet, active: TokenSet, graph: WordGraph, histogram: Ints, parameters: Record
) -> None:
    """Replace the active tokens by the best of the expanded ones, with the very best first.

    The survivors' new labels are added to the graph's links, which must have room for them.
    """
    tokens = expanded.tokens
    size = expanded.usage[0].size
    best = 0
    lowest = np.inf
    highest = -np.inf
    for index in range(size):
        best = index if tokens[index].estimate < lowest else best
        lowest = min(lowest, tokens[index].estimate)
        highest = max(highest, tokens[index].estimate)

    cutoff = expanded.usage[0].cutoff
    active.usage[0].beam = parameters.beam
    if size > parameters.max_active:
        width = min(cutoff, highest) - lowest
        narrow_beam = _narrow_beam(expanded, lowest, width, histogram, parameters.max_active)
        if narrow_beam < width:
            cutoff = lowest + narrow_beam
            active.usage[0].beam = min(narrow_beam + BEAM_MARGIN, parameters.beam)

    # These loops copy every record and then decide whether to keep it, as a branch would be slower.
    active.tokens[0] = tokens[best]
    count = 1
    for index in range(size):
        active.tokens[count] = tokens[index]
        count += (tokens[index].estimate <= cutoff) & (index != best)
    count = min(count, parameters.max_active)
    active.usage[0].size = count

    link = graph.usage[0].links
    for index in range(count):
        token = active.tokens[index]
        graph.links[link].label = token.label
        graph.links[link].previous = token.link
        token.link = link if token.is_unlinked else token.link
        link += token.is_unlinked
        token.is_unlinked = False
    graph.usage[0].links = link


@inner_kernel
def _narrow_beam(
    token_set: TokenSet, lowest: float, width: float, histogram: Ints, max_active: int
) -> float:
    """Return the widest beam, up to `width`, that leaves at most about `max_active` tokens."""
    bins = len(histogram)
    for index in range(bins):
        histogram[index] = 0
    for index in range(token_set.usage[0].size):
        position = (token_set.tokens[index].estimate - lowest) / width
        if 0 <= position < 1:
            histogram[int(position * bins)] += 1
    count = 0
    for index in range(bins):
        count += histogram[index]
        if count > max_active:
            return max(index, 1) * width / bins
    return width
