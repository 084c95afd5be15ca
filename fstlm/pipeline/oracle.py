"""The best that any rescoring could do."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from fstlm.files import PathLike
from fstlm.lattice.graph import Lattice
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.oracle import oracle_path
from fstlm.lattice.order import Arrangement
from fstlm.metrics.wer import Wer
from fstlm.pipeline.evaluation import references_of
from fstlm.pipeline.streams import Tally, attempt
from fstlm.pipeline.suitability import check_named


def oracle_results(
    lattices: Iterable[Lattice],
    references: PathLike,
    lowercase: bool,
    keyed: bool | None,
    tally: Tally,
) -> tuple[list[Result], str]:
    """Each lattice's path with the fewest word errors, and the WER of those paths."""
    held = list(map(check_named, lattices))
    meant = [only for (only,) in references_of(references, [each.key for each in held], keyed)]
    wer, results, totals = Wer(lowercase), [], np.zeros(4)
    for lattice, reference in zip(held, meant, strict=True):
        nearest = partial(_nearest, reference=reference, lowercase=lowercase)
        path = tally.count(attempt(nearest, lattice))
        results.append(Result(path.key, path.nbest(1), path.error))
        totals += wer.statistics([results[-1].text], [reference])[0]
    return results, wer.describe(totals, 1)


def _nearest(lattice: Lattice, reference: str, lowercase: bool) -> Lattice:
    if not lattice.arcs:
        return lattice
    return lattice.take(*Arrangement.of_path(oracle_path(lattice, reference.split(), lowercase)))
