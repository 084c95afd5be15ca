"""The default search for n-gram models, which prunes nothing unless a lattice is too large."""

from collections.abc import Sequence

from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.search.defaults import BEAM, DefaultBeam
from fstlm.search.lattice_search import INFINITE_BEAM, Sessions, TooManyHypothesesError
from fstlm.search.results import SearchGoal, SearchResult, find_best_strings


def search_within_limits(
    encoded: Sequence[EncodedLattice], sessions: Sessions, beam: float, goal: SearchGoal
) -> list[SearchResult]:
    """Do `find_best_strings`, and recover if the search at `EXACT_BEAM` grows too large.

    A batch is then halved. A single lattice is searched at `BEAM`, and its result says so.
    """
    try:
        return find_best_strings(encoded, sessions, beam, goal)
    except TooManyHypothesesError:
        if not isinstance(beam, DefaultBeam) or beam < INFINITE_BEAM:
            raise
    # This is outside the handler, whose traceback would keep the hypotheses in memory.
    if len(encoded) == 1:
        (result,) = find_best_strings(encoded, sessions, BEAM, goal)
        return [result._replace(fell_back=True)]
    middle = len(encoded) // 2
    first_half = search_within_limits(encoded[:middle], sessions, beam, goal)
    return first_half + search_within_limits(encoded[middle:], sessions, beam, goal)
