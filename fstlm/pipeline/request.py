"""The output that a caller wants for each lattice (Request), and that output itself (Outcome)."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fstlm.decision.confidences import with_confidences
from fstlm.decision.mbr import MBR_CANDIDATES, MBR_LOSSES, lowest_risk_paths, rank_by_risk
from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.encoding.encoding import EncodingStats
from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints
from fstlm.lattice.graph import Weights
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.nbest import tree_hypotheses, tree_paths
from fstlm.lattice.paths import best_path
from fstlm.search.results import SearchGoal, SearchResult

log = logging.getLogger(__name__)

AGREEMENT_TOLERANCE = 0.01  # methods agree if their best costs differ by no more than this


@dataclass(frozen=True)
class Outcome:
    """The result of rescoring one lattice, with the figures that it adds to the run's report.

    Journals store the fields by position, so their order must not change.

    Attributes:
        result: The best hypotheses.
        lattice: The rescored lattice if one was requested, or the input if it has no path.
        agreed: Whether all methods found the same best cost, or the lattice is empty.
        unknown_words: How many words of the best path are OOV for at least one model.
        encoding_stats: For each model, the counts of words, units and OOVs over all arcs.
        fell_back: Whether the lattice was too large for the exact search, and was pruned.
    """

    result: Result
    lattice: Lattice | None
    agreed: bool
    unknown_words: int = 0
    encoding_stats: Mapping[str, EncodingStats] = field(default_factory=dict)
    fell_back: bool = False

    @classmethod
    def without_path(cls, lattice: Lattice) -> "Outcome":
        """Return the outcome for a lattice that is empty or has failed."""
        return cls(Result(lattice.key, [], lattice.error), lattice, agreed=not lattice.error)


@dataclass(frozen=True)
class Request:
    """The weights and output options of one call to a Rescorer.

    `Rescorer.rescore` describes the fields. A `lattice_beam` asks for rescored lattices.
    """

    weights: Weights
    top: int = 1
    mbr: str | None = None
    confidences: bool = False
    sharpness: float = 1.0
    lattice_beam: float | None = None

    def __post_init__(self) -> None:
        if self.top < 1:
            raise InputError(f"--top must be 1 or more, not {self.top}")
        if self.mbr is not None and self.mbr not in MBR_LOSSES:
            raise InputError(f"--mbr takes {' or '.join(MBR_LOSSES)}, not {self.mbr!r}")
        if not 0 < self.sharpness < 1e6:
            raise InputError(
                f"--sharpness must be above 0 and below a million, not {self.sharpness}"
            )
        if self.sharpness != 1 and not (self.mbr or self.confidences):
            log.warning("--sharpness has no effect without --mbr or --confidences")

    @property
    def goal(self) -> SearchGoal:
        """What the search must return: how many strings, and whether a rescored lattice."""
        string_count = max(self.top, MBR_CANDIDATES) if self.mbr else self.top
        needs_lattice = self.confidences or self.lattice_beam is not None
        return SearchGoal(string_count, needs_lattice, self._choose_by_risk if self.mbr else None)

    def make_outcome(
        self, search_results: Sequence[SearchResult], encoding_stats: Mapping[str, EncodingStats]
    ) -> Outcome:
        """Turn the search's results for a lattice into the requested output.

        Args:
            search_results: One for each method. The first gives the output, and any other is only
                compared with it.
            encoding_stats: The lattice's counts of words, units and OOVs, by model.
        """
        best_paths = [each.strings.best_path() for each in search_results]
        best_costs = [path.lattice.weighted_costs().sum() for path in best_paths]
        agreed = bool(max(best_costs) - min(best_costs) <= AGREEMENT_TOLERANCE)

        tree, rescored_lattice, *_ = search_results[0]
        scale = self.posterior_scale(encoding_stats.keys())
        if search_results[0].is_chosen:
            hypotheses = [tree.lattice.hypothesis(path) for path in tree_paths(tree.lattice)]
        elif self.mbr:
            hypotheses = rank_by_risk(tree_hypotheses(tree.lattice), self.mbr, scale)
        else:
            hypotheses = tree_hypotheses(tree.lattice)
        hypotheses = hypotheses[: self.top]
        if rescored_lattice and self.confidences:
            hypotheses = with_confidences(hypotheses, rescored_lattice, scale)
        pruned_lattice = None
        if rescored_lattice and self.lattice_beam is not None:
            pruned_lattice = rescored_lattice.prune(self.lattice_beam)

        result = Result(tree.lattice.key, hypotheses)
        oovs = _count_oovs(best_paths[0])
        fell_back = search_results[0].fell_back
        return Outcome(result, pruned_lattice, agreed, oovs, encoding_stats, fell_back)

    def decide(self, lattice: Lattice, scale: float) -> Result:
        """Return the requested hypotheses of a lattice that needs no rescoring.

        A path's probability, for MBR and confidences, is proportional to exp(-scale × cost).
        """
        if not lattice.arcs:
            return Result(lattice.key, [], lattice.error)
        if self.mbr:
            paths = lowest_risk_paths(lattice, self.top, self.mbr, scale)
            hypotheses = [lattice.hypothesis(path) for path in paths]
        elif self.top == 1:
            hypotheses = [lattice.hypothesis(best_path(lattice, None))]
        else:
            hypotheses = lattice.nbest(self.top)
        if self.confidences:
            hypotheses = with_confidences(hypotheses, lattice, scale)
        return Result(lattice.key, hypotheses)

    def _choose_by_risk(self, lattice: Lattice, model_names: Collection[str]) -> list[Ints]:
        """Return the paths that MBR decoding chooses from a long rescored lattice."""
        assert self.mbr
        return lowest_risk_paths(lattice, self.top, self.mbr, self.posterior_scale(model_names))

    def posterior_scale(self, model_names: Iterable[str]) -> float:
        """Return the scale in P(path) ∝ exp(-scale × cost), for MBR and confidences.

        Costs are divided by the models' total weight W, which puts them on a language model's
        scale. Below W = 0.5 the first pass dominates, and the divisor 1 - W returns smoothly to
        the first pass's own scale.
        """
        total_weight = sum(max(self.weights[name], 0) for name in model_names)
        return self.sharpness / max(total_weight, 1 - total_weight)


def _count_oovs(path: EncodedLattice) -> int:
    """Return how many words of a path at least one model spells with `<unk>`."""
    is_oov_by_model = [spelling.has_unknown() for spelling in path.spellings.values()]
    return int(np.any(is_oov_by_model, axis=0).sum())
