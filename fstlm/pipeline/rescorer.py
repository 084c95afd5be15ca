"""The Rescorer: models, their weights, and how to search with them."""

import math
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Self

from fstlm.encoding.encoding import EncodingStats
from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.formats.weights import given_weights
from fstlm.lattice.graph import Weights
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.prune import check_beam
from fstlm.parallel.choice import open_workers
from fstlm.pipeline.checks import check_call, warn_if_unsuited
from fstlm.pipeline.journal import Journal
from fstlm.pipeline.methods import METHODS
from fstlm.pipeline.request import Outcome, Request
from fstlm.pipeline.run import Run, Settings
from fstlm.pipeline.statistics import MethodReport, Report
from fstlm.scorers.loading import Models, named_scorers, without_normalisers
from fstlm.scorers.unknown import UnknownRule, check_unknown_rule
from fstlm.search.defaults import BEAM, LATTICE_BEAM
from fstlm.search.ensemble import Ensemble

ENOUGH_TO_JUDGE = 100  # lattices, for whether a model suits them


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
        jobs: search in so many processes of one thread each, which last until `close`.
        scheduler: search on the workers of the Dask scheduler at this address.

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
        jobs: int | None = None,
        scheduler: str | None = None,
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
        self._workers = open_workers(self._settings.run_maker, jobs, scheduler)
        self.journal: Journal | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let any workers go. Another run would start them again."""
        if self._workers:
            self._workers.close()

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
        request = Request(dict(self.weights), top, mbr, confidences, sharpness)
        return (each.result for each in self._run(lattices, request))

    def rescore_lattices(
        self, lattices: Iterable[Lattice], lattice_beam: float = LATTICE_BEAM
    ) -> Iterator[Lattice]:
        """Each lattice with the models' scores on its arcs, so that its best path is the answer.

        It has the arcs of paths within `lattice_beam` of the best. A lattice that fails keeps its
        place, with no path and an `error`.
        """
        check_beam(lattice_beam, "--lattice-beam")
        request = Request(dict(self.weights), lattice_beam=lattice_beam)
        return (each.lattice for each in self._run(lattices, request) if each.lattice)

    def _run(self, lattices: Iterable[Lattice], request: Request) -> Iterator[Outcome]:
        settings = self._settings
        methods = {name: MethodReport() for name in METHODS[settings.method]}
        report = self.report = Report(
            methods=methods, arcs=dict.fromkeys(self.names, EncodingStats())
        )
        if self._workers:
            self._workers.start()
        way = self._on_workers if self._workers else Run(settings).outcomes
        search = partial(way, request=request, report=report)
        began, cpu = time.perf_counter(), time.process_time()
        checked = check_call(lattices, settings.models, request.weights)
        for outcome in self.journal.through(checked, search) if self.journal else search(checked):
            report.add(outcome)
            if report.lattices >= ENOUGH_TO_JUDGE:
                self._warn(report)
            yield outcome
            report.seconds = time.perf_counter() - began
            report.cpu_seconds = time.process_time() - cpu + report.worker_seconds
        self._warn(report)

    def _on_workers(
        self, lattices: Iterable[Lattice], request: Request, report: Report
    ) -> Iterator[Outcome]:
        assert self._workers
        for outcomes, work in self._workers.map(partial(Run.chunk, request=request), lattices):
            report.add_work(work)
            yield from outcomes

    def _warn(self, report: Report) -> None:
        """Once for each model that does not suit the lattices."""
        encodings = self._settings.models.encodings
        for name in encodings.keys() - self._warned:
            model = name if len(encodings) > 1 else "the model"
            if warn_if_unsuited(report.arcs[name], encodings[name], model):
                self._warned.add(name)
