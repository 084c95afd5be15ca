"""What lattices say by their own costs: best strings, posteriors and oracle paths."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.formats.numbering import as_token
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.nbest import nbest_tree, tree_hypotheses
from fstlm.lattice.oracle import oracle_path
from fstlm.lattice.order import Subgraph
from fstlm.metrics.evaluation import references_of
from fstlm.metrics.wer import Wer
from fstlm.pipeline.checks import check_has_words
from fstlm.pipeline.streams import LatticeCounts, attempt, failed_lattice, transform


def best_results(lattices: Iterable[Lattice], n: int, counts: LatticeCounts) -> Iterator[Result]:
    """Each lattice's `n` best strings by its own costs."""

    def best_paths(lattice: Lattice) -> Lattice:
        return lattice.take(*nbest_tree(lattice, n))

    for tree in transform(lattices, best_paths, counts):
        yield Result(tree.key, tree_hypotheses(tree), tree.error)


def posterior_lines(lattices: Iterable[Lattice], counts: LatticeCounts) -> Iterator[bytes]:
    """For each word's arc: key, source, target, word, posterior and any times, between tabs."""
    for lattice in lattices:
        try:
            arcs = lattice.posteriors()
        except InputError as error:
            lattice, arcs = failed_lattice(lattice, error), []
        key = as_token(counts.count(lattice).key)
        for arc in arcs:
            fields = [key, arc.source, arc.target, as_token(arc.word), f"{arc.probability:.6g}"]
            fields += [f"{time:.2f}" for time in arc.times or ()]
            yield ("\t".join(map(str, fields)) + "\n").encode()


def oracle_results(
    lattices: Iterable[Lattice],
    references: PathLike,
    lowercase: bool,
    keyed: bool | None,
    counts: LatticeCounts,
) -> tuple[list[Result], str]:
    """Each lattice's path with the fewest word errors, and the WER of those paths."""
    held = list(map(check_has_words, lattices))
    meant = [only for (only,) in references_of(references, [each.key for each in held], keyed)]
    wer, results, totals = Wer(lowercase), [], np.zeros(4)
    for lattice, reference in zip(held, meant, strict=True):
        nearest = partial(_nearest, reference=reference, lowercase=lowercase)
        path = counts.count(attempt(nearest, lattice))
        results.append(Result(path.key, path.nbest(1), path.error))
        totals += wer.statistics([results[-1].text], [reference])[0]
    return results, wer.describe(totals, 1)


def _nearest(lattice: Lattice, reference: str, lowercase: bool) -> Lattice:
    if not lattice.arcs:
        return lattice
    return lattice.take(*Subgraph.of_path(oracle_path(lattice, reference.split(), lowercase)))
