"""What can be asked of the search: the best strings of lattices, or the lattices rescored."""

import math
from collections.abc import Sequence

from fstlm.encoding.spelled import Spelled
from fstlm.lattice.nbest import nbest_tree
from fstlm.lattice.prune import within_beam
from fstlm.search.beam import search
from fstlm.search.cache import PrefixCache


def best_strings(
    spelled: Sequence[Spelled], cache: PrefixCache, name: str, beam: float, count: int
) -> list[Spelled]:
    """Each lattice's `count` best strings, as a tree whose costs `name` are the model's own."""
    trellis = search(spelled, cache, name, beam)
    if count == 1:
        return list(trellis.best_paths())
    # Where hypotheses were merged their costs are estimates, so the best are scored again.
    trees = [each.take(nbest_tree(each.lattice, count)) for each in trellis.lattices()]
    return list(search(trees, cache, name, math.inf).lattices())


def rescored_lattices(
    spelled: Sequence[Spelled], cache: PrefixCache, name: str, beam: float, lattice_beam: float
) -> list[Spelled]:
    """Each lattice with the costs `name`, pruned to `lattice_beam`."""
    rescored = search(spelled, cache, name, beam).lattices()
    return [each.take(within_beam(each.lattice, lattice_beam)) for each in rescored]
