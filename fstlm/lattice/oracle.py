"""The oracle path: the path of a lattice with the fewest word errors against a reference."""

from collections.abc import Container, Sequence

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Graph
from fstlm.lattice.kernel import kernel
from fstlm.lattice.words import normal_form

MAX_CELLS = 200_000_000  # states × reference words; each cell takes 20 bytes
UNREACHED = 2**30  # a cell's initial error count
DELETION = -1  # the backpointer of a cell that is reached by skipping a reference word
NOT_IN_LATTICE = -1  # the ID of a reference word that no arc has


def oracle_path(lattice: Graph, reference: Sequence[str], lowercase: bool = False) -> Ints:
    """Return the arcs of the path with the lowest edit distance to the reference.

    A tie goes to the path with the lowest cost. With `lowercase`, case is ignored.
    """
    if not lattice.acyclic:
        raise InputError("has a cycle; an oracle path needs an acyclic lattice")
    if lattice.states * (len(reference) + 1) > MAX_CELLS:
        raise InputError(
            f"is too large for an oracle path: states × reference words exceeds {MAX_CELLS:,}; "
            "prune it first"
        )
    words, word_ids = lattice.vocabulary
    if lowercase:
        words = [word.lower() for word in words]
        reference = [word.lower() for word in reference]
    words = [normal_form(word) for word in words]
    ids = {word: index for index, word in enumerate(words)}  # merges words that compare equal
    reference = [word for field in reference for word in _split_unless_listed(field, ids)]
    arc_ids = np.array([ids[word] for word in words])[word_ids]
    reference_ids = np.array([ids.get(word, NOT_IN_LATTICE) for word in reference], np.int64)
    costs = lattice.weighted_costs()
    return _align(lattice.first_arc, lattice.source, lattice.target, arc_ids, costs, reference_ids)


def _split_unless_listed(field: str, vocabulary: Container[str]) -> list[str]:
    """Return a field of a reference in normal form, split at no-break spaces if it is no word."""
    word = normal_form(field)
    return [word] if word in vocabulary else word.split()


@kernel
def _align(
    first_arc: Ints, source: Ints, target: Ints, words: Ints, costs: Floats, reference: Ints
) -> Ints:
    """Align a lattice with a reference by Levenshtein's algorithm, and return the best path's arcs.

    Word 0 is epsilon. A cell of the table is a state and a position in the reference. Its
    backpointer is `DELETION`, or `2 * arc` for an arc that consumes no reference word, or
    `2 * arc + 1` for an arc that consumes one.
    """
    states = len(first_arc) - 1
    shape = states, len(reference) + 1
    best_errors = np.full(shape, UNREACHED, np.int32)
    best_costs = np.zeros(shape)
    backpointers = np.empty(shape, np.int64)
    best_errors[0, 0] = 0

    def update(state: int, position: int, errors: int, cost: float, backpointer: int) -> None:
        if (errors, cost) < (np.int64(best_errors[state, position]), best_costs[state, position]):
            best_errors[state, position] = errors
            best_costs[state, position] = cost
            backpointers[state, position] = backpointer

    for state in range(states):
        for position in range(len(reference) + 1):
            errors = int(best_errors[state, position])
            cost = best_costs[state, position]
            if position < len(reference):
                update(state, position + 1, errors + 1, cost, DELETION)
            for arc in range(first_arc[state], first_arc[state + 1]):
                next_cost = cost + costs[arc]
                insertions = words[arc] > 0
                update(target[arc], position, errors + insertions, next_cost, 2 * arc)
                if words[arc] and position < len(reference):
                    mismatch = words[arc] != reference[position]
                    update(target[arc], position + 1, errors + mismatch, next_cost, 2 * arc + 1)

    reversed_path = [0][:0]
    state = states - 1
    position = len(reference)
    while state:
        backpointer = backpointers[state, position]
        if backpointer == DELETION:
            position -= 1
        else:
            arc = backpointer // 2
            position -= backpointer % 2
            reversed_path.append(arc)
            state = source[arc]
    return np.array(reversed_path[::-1])
