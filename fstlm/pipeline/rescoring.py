"""The Rescorer: models, their weights, and how to search with them."""

import math
from collections.abc import Iterable, Iterator

from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.formats.weights import given_weights
from fstlm.lattice.graph import Lattice, Weights
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.nbest import tree_hypotheses
from fstlm.lattice.prune import check_beam
from fstlm.pipeline.deciding import CANDIDATES, LOSSES, by_risk, with_confidences
from fstlm.pipeline.ensemble import Ensemble
from fstlm.pipeline.methods import METHODS
from fstlm.pipeline.report import Report
from fstlm.pipeline.run import Run, Settings
from fstlm.pipeline.suitability import warn_if_unsuited
from fstlm.scorers.loading import Models, named_scorers, without_normalisers
from fstlm.scorers.unknown import UnknownRule, check_unknown_rule
from fstlm.search.answers import Answer, Question
from fstlm.search.defaults import BEAM, LATTICE_BEAM


class Rescorer:
    """Finds the best paths of lattices by their own costs and language models'.

    Args:
        model: anything that `load_scorer` opens, whose score is called `nlm`; or any number, as
            `{name: model}`.
        weights: by score's name, or a file of them. They override the lattices' own. A model's
            weight is 1 unless it is given.
        method: `fst`, `online`, or `both` to time the two and compare their answers.
        beam: from 0, the fastest, to infinity, which prunes nothing.
        nbest: rescore so many of each lattice's best strings, and do not search it.
        unknown: the cost added for each `<unk>`, or `free` to pass over it. By default 20 for an
            LSTM, and 0 for an ARPA file.
        memory: the megabytes that the models' states may take: by default 512, and 2,048 with a
            Transformer.
        unnormalised: whether NCE and self-normalised models go without their normaliser.

    Attributes:
        names: of the models' scores.
        weights: as given, with the models'.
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
        unknown: UnknownRule | None = None,
        memory: float | None = None,
        unnormalised: bool = False,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"no method is called {method!r}; choose {', '.join(METHODS)}")
        check_beam(beam, "--beam")
        if nbest is not None and nbest < 1:
            raise InputError(f"--nbest must be 1 or more, not {nbest}")
        if memory is not None and not 0 < memory < 1e9:
            raise InputError(f"--memory must be a number of megabytes above 0, not {memory}")
        given, rule = given_weights(weights), check_unknown_rule(unknown)
        scorers = named_scorers(model)
        models = Ensemble.of(
            without_normalisers(scorers) if unnormalised else scorers, rule, memory
        )
        self.names = tuple(models.scorers)
        self.weights = dict.fromkeys(self.names, 1.0) | given
        self.report, self._warned = Report(), set[str]()
        exhaustive = nbest and not models.has_variants  # whose choices would multiply
        self._settings = Settings(models, method, math.inf if exhaustive else beam, nbest)

    def rescore(
        self,
        lattices: Iterable[Lattice],
        top: int = 1,
        *,
        mbr: str | None = None,
        confidences: bool = False,
        sharpness: float = 1.0,
    ) -> Iterator[Result]:
        """A result for each lattice, in their order, with its `top` best distinct strings.

        Args:
            mbr: `wer` or `bleu`, to rank the 100 cheapest strings by their expected loss.
            confidences: whether to say how likely each word is to be right.
            sharpness: for those two, a path's probability is in proportion to e to the minus its
                cost, times this, over the sum of the models' positive weights.
        """
        if top < 1:
            raise InputError(f"--top must be 1 or more, not {top}")
        if mbr is not None and mbr not in LOSSES:
            raise InputError(f"--mbr takes {' or '.join(LOSSES)}, not {mbr!r}")
        if not 0 < sharpness < 1e6:
            raise InputError(f"--sharpness must be above 0 and below a million, not {sharpness}")
        scale = sharpness / (sum(max(self.weights[name], 0) for name in self.names) or 1)
        question = Question(max(top, CANDIDATES if mbr else 1), confidences)
        for found, lattice in self._run(lattices, question):
            hypotheses = tree_hypotheses(found.lattice)
            if hypotheses and mbr:
                hypotheses = by_risk(hypotheses, mbr, scale)
            if hypotheses and lattice:
                hypotheses = with_confidences(hypotheses[:top], lattice, scale)
            yield Result(found.lattice.key, hypotheses[:top], found.lattice.error)

    def rescore_lattices(
        self, lattices: Iterable[Lattice], lattice_beam: float = LATTICE_BEAM
    ) -> Iterator[Lattice]:
        """Each lattice with the models' scores on its arcs, so that its best path is the answer.

        It has the arcs of paths within `lattice_beam` of the best. A lattice that fails keeps its
        place, with no path and an `error`.
        """
        check_beam(lattice_beam, "--lattice-beam")
        answers = self._run(lattices, Question(lattice=True))
        return (lattice.prune(lattice_beam) for _, lattice in answers if lattice)

    def _run(self, lattices: Iterable[Lattice], question: Question) -> Iterator[Answer]:
        run = Run(self._settings, dict(self.weights), question)
        self.report, encodings = run.report, self._settings.models.encodings
        for answer in run.answers(lattices):
            for name in encodings.keys() - self._warned:
                model = name if len(encodings) > 1 else "the model"
                if warn_if_unsuited(run.report.arcs[name], encodings[name], model):
                    self._warned.add(name)
            yield answer
