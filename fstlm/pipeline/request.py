"""What is asked of each lattice, and what comes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fstlm.decision.confidences import with_confidences
from fstlm.decision.mbr import CANDIDATES, LOSSES, rank_by_risk
from fstlm.encoding.encoding import EncodingStats
from fstlm.errors import InputError
from fstlm.lattice.graph import Weights
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.nbest import tree_hypotheses
from fstlm.search.results import SearchGoal, SearchResult

SAME_COST = 0.01


@dataclass(frozen=True)
class Outcome:
    """A lattice's answer, and its part in the report.

    Attributes:
        lattice: rescored, if that was asked for.
        agreed: whether all methods found one cost, or no path.
        unknown_words: how many of the answer's words a model cannot spell.
        fits: how each model's encoding suits the words on all arcs.
    """

    result: Result
    lattice: Lattice | None
    agreed: bool
    unknown_words: int = 0
    fits: Mapping[str, EncodingStats] = field(default_factory=dict)

    @classmethod
    def of_pathless(cls, lattice: Lattice) -> "Outcome":
        return cls(Result(lattice.key, [], lattice.error), lattice, not lattice.error)


@dataclass(frozen=True)
class Request:
    """As `Rescorer.rescore` describes it. With a `lattice_beam` it is for rescored lattices."""

    weights: Weights
    top: int = 1
    mbr: str | None = None
    confidences: bool = False
    sharpness: float = 1.0
    lattice_beam: float | None = None

    def __post_init__(self) -> None:
        if self.top < 1:
            raise InputError(f"--top must be 1 or more, not {self.top}")
        if self.mbr is not None and self.mbr not in LOSSES:
            raise InputError(f"--mbr takes {' or '.join(LOSSES)}, not {self.mbr!r}")
        if not 0 < self.sharpness < 1e6:
            raise InputError(
                f"--sharpness must be above 0 and below a million, not {self.sharpness}"
            )

    @property
    def goal(self) -> SearchGoal:
        strings = max(self.top, CANDIDATES if self.mbr else 1)
        return SearchGoal(strings, self.confidences or self.lattice_beam is not None)

    def outcome(
        self, answers: Sequence[SearchResult], fits: Mapping[str, EncodingStats]
    ) -> Outcome:
        """From each method's answer for a lattice. The first method's is the one that counts."""
        paths = [each.strings.best_path() for each in answers]
        costs = [path.lattice.weighted_costs().sum() for path in paths]
        unknown = np.any([each.has_unknown() for each in paths[0].spellings.values()], axis=0)
        (tree, lattice), agreed = answers[0], bool(max(costs) - min(costs) <= SAME_COST)

        scale = self.sharpness / (sum(max(self.weights[name], 0) for name in fits) or 1)
        hypotheses = tree_hypotheses(tree.lattice)
        if self.mbr:
            hypotheses = rank_by_risk(hypotheses, self.mbr, scale)
        if lattice and self.confidences:
            hypotheses = with_confidences(hypotheses[: self.top], lattice, scale)
        kept = None if self.lattice_beam is None else lattice and lattice.prune(self.lattice_beam)
        result = Result(tree.lattice.key, hypotheses[: self.top])
        return Outcome(result, kept, agreed, int(unknown.sum()), fits)
