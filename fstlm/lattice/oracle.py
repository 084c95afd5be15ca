"""The path of a lattice that is nearest to a reference."""

from collections.abc import Sequence

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Graph
from fstlm.lattice.kernel import kernel

MAX_CELLS = 200_000_000  # states × reference words; each takes 20 bytes
DELETION = -1


def oracle_path(lattice: Graph, reference: Sequence[str], lowercase: bool = False) -> Ints:
    """The arcs of the cheapest path among those with the least edit distance."""
    if not lattice.acyclic:
        raise InputError("has a cycle, so no oracle path is sought")
    if lattice.states * (len(reference) + 1) > MAX_CELLS:
        raise InputError(f"its states times its reference's words are more than {MAX_CELLS:,}")
    words, places = lattice.vocabulary
    said, meant = ([w.lower() if lowercase else w for w in each] for each in (words, reference))
    numbers = {word: number for number, word in enumerate(said)}
    spoken = np.array([numbers[word] for word in said])[places]
    wanted = np.array([numbers.get(word, -1) for word in meant], np.int64)
    return _align(
        lattice.first_arc, lattice.source, lattice.target, spoken, lattice.weighted_costs(), wanted
    )


@kernel
def _align(
    first_arc: Ints, source: Ints, target: Ints, words: Ints, costs: Floats, reference: Ints
) -> Ints:
    """A cell is a state and a number of reference words passed. Word 0 is no word.

    A cell's move is `DELETION`, or twice its last arc, plus 1 if that arc passed a word.
    """
    shape = len(first_arc) - 1, len(reference) + 1
    errors, totals = np.full(shape, 2**30, np.int32), np.zeros(shape)
    moves = np.empty(shape, np.int64)
    errors[0, 0] = 0

    def offer(state: int, passed: int, wrong: int, total: float, move: int) -> None:
        if (wrong, total) < (np.int64(errors[state, passed]), totals[state, passed]):
            errors[state, passed], totals[state, passed], moves[state, passed] = wrong, total, move

    for state in range(shape[0]):
        for passed in range(shape[1]):
            wrong, total = int(errors[state, passed]), totals[state, passed]
            if passed < len(reference):
                offer(state, passed + 1, wrong + 1, total, DELETION)
            for arc in range(first_arc[state], first_arc[state + 1]):
                offer(target[arc], passed, wrong + (words[arc] > 0), total + costs[arc], 2 * arc)
                if words[arc] and passed < len(reference):
                    differs = words[arc] != reference[passed]
                    offer(target[arc], passed + 1, wrong + differs, total + costs[arc], 2 * arc + 1)

    path, state, passed = [0][:0], shape[0] - 1, len(reference)
    while state:
        move = moves[state, passed]
        passed -= move % 2
        if move != DELETION:
            path.append(move // 2)
            state = source[move // 2]
    return np.array(path[::-1])
