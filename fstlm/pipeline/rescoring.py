"""The Rescorer: a model, its weights, and how to search with it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.formats.weights import checked_weights, read_weights
from fstlm.lattice.graph import WORDS, Lattice, Weights
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.nbest import tree_hypotheses
from fstlm.lattice.prune import check_beam
from fstlm.pipeline.methods import METHODS
from fstlm.pipeline.report import Report
from fstlm.pipeline.run import Run, Settings, Solve
from fstlm.pipeline.suitability import warn_if_unsuited
from fstlm.scorers.model import Model
from fstlm.scorers.unknown import UNKNOWN_COST, UnknownRule, check_unknown_rule
from fstlm.search.answers import best_strings, rescored_lattices
from fstlm.search.defaults import BEAM, LATTICE_BEAM, MEMORY

LONE_MODEL = "nlm"

Models = Model | PathLike | Mapping[str, Model | PathLike]


class Rescorer:
    """Finds the best paths of lattices by their own costs and a language model's.

    Args:
        model: a Model or its folder. Its score is called `nlm`, unless it comes as `{name: model}`.
        weights: by score's name, or a file of them. They override the lattices' own. The model's
            weight is 1 unless it is given.
        method: `fst`, `online`, or `both` to time the two and compare their answers.
        beam: from 0, the fastest, to infinity, which prunes nothing.
        nbest: rescore so many of each lattice's best strings, and do not search it.
        unknown: the cost added for each `<unk>`, or `free` to pass over it.
        memory: the megabytes that the model's states may take.

    Attributes:
        name: of the model's score.
        weights: as given, with the model's.
        report: on the latest run; its `summary()` is a dictionary.
    """

    def __init__(
        self,
        model: Models,
        weights: Weights | PathLike | None = None,
        *,
        method: str = "fst",
        beam: float = BEAM,
        nbest: int | None = None,
        unknown: UnknownRule = UNKNOWN_COST,
        memory: float = MEMORY,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"no method is called {method!r}; choose {', '.join(METHODS)}")
        check_beam(beam, "--beam")
        if nbest is not None and nbest < 1:
            raise InputError(f"--nbest must be 1 or more, not {nbest}")
        if not 0 < memory < 1e9:
            raise InputError(f"--memory must be a number of megabytes above 0, not {memory}")
        self.name, loaded = named_model(model)
        if not isinstance(weights, Mapping):
            weights = read_weights(weights) if weights else {}
        self.weights = {self.name: 1.0} | checked_weights(weights)
        self.report, self._warned = Report(), False
        beam, rule = math.inf if nbest else beam, check_unknown_rule(unknown)
        self._settings = Settings(self.name, loaded, method, beam, nbest, rule, memory)

    def rescore(self, lattices: Iterable[Lattice], top: int = 1) -> Iterator[Result]:
        """A result for each lattice, in their order, with its `top` best distinct strings."""
        if top < 1:
            raise InputError(f"--top must be 1 or more, not {top}")
        for tree in self._run(lattices, partial(best_strings, count=top), top > 1):
            yield Result(tree.key, tree_hypotheses(tree), tree.error)

    def rescore_lattices(
        self, lattices: Iterable[Lattice], lattice_beam: float = LATTICE_BEAM
    ) -> Iterator[Lattice]:
        """Each lattice with the model's score on its arcs, so that its best path is the answer.

        It has the arcs of paths within `lattice_beam` of the best. A lattice that fails keeps its
        place, with no path and an `error`.
        """
        check_beam(lattice_beam, "--lattice-beam")
        return self._run(lattices, partial(rescored_lattices, lattice_beam=lattice_beam), True)

    def _run(self, lattices: Iterable[Lattice], solve: Solve, every_arc: bool) -> Iterator[Lattice]:
        run = Run(self._settings, dict(self.weights), solve, every_arc)
        self.report, encoding = run.report, self._settings.model.encoding
        for answer in run.answers(lattices):
            self._warned = self._warned or warn_if_unsuited(run.report.arcs, encoding)
            yield answer


def named_model(model: Models) -> tuple[str, Model]:
    """The name of a model's score, and the model."""
    models = model if isinstance(model, Mapping) else {LONE_MODEL: model}
    if len(models) != 1:
        raise InputError(f"rescoring takes one model, not {len(models)}")
    ((name, only),) = models.items()
    if name in (WORDS, "version") or name.split() != [name]:
        raise InputError(f"a model cannot be called {name!r}")
    return name, only if isinstance(only, Model) else Model.load(only)
