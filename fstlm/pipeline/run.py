"""One run of rescoring: lattices are spelled as they come, and searched in groups."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from operator import attrgetter

from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.encoding.encoding import EncodingStats
from fstlm.errors import InputError
from fstlm.lattice.building import lattice_of_words
from fstlm.lattice.graph import WORDS
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.nbest import nbest_tree
from fstlm.parallel.batches import batches_by_size
from fstlm.parallel.threads import map_in_threads, threads_to_use
from fstlm.pipeline.checks import check_length, check_source, check_words
from fstlm.pipeline.methods import METHODS
from fstlm.pipeline.request import Outcome, Request
from fstlm.pipeline.statistics import MethodReport, Report
from fstlm.pipeline.streams import failed_lattice
from fstlm.search.ensemble import Ensemble
from fstlm.search.lattice_search import estimate_states
from fstlm.search.results import SearchGoal, SearchResult, answer

MAX_AT_ONCE = 2000  # lattices, so that tiny ones too come out in a steady stream


@dataclass(frozen=True)
class Settings:
    """As `Rescorer` describes them."""

    models: Ensemble
    method: str
    beam: float
    nbest: int | None

    def run_maker(self, by_name: bool) -> Callable[[], "Run"]:
        """Return a picklable function that makes a worker's Run. See `Ensemble.opener`."""
        open_models = self.models.opener(by_name)
        return partial(_make_run, open_models, self.method, self.beam, self.nbest)


@dataclass(frozen=True)
class _Task:
    """A lattice, and for each method what is to be searched and was found. Nothing with no path."""

    lattice: Lattice
    encoded: Sequence[EncodedLattice] = ()
    load: int = 0
    fits: Mapping[str, EncodingStats] = field(default_factory=dict)
    found: Sequence[SearchResult] = ()


class Run:
    """Its transducers and dictionaries grow with the words that it meets."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._encodings = settings, settings.models.encodings
        self._methods = [kind(self._encodings) for kind in METHODS[settings.method].values()]
        self._numbers = count()  # of the groups
        # Load the compiled code, so that its time is not put down to the lattices.
        tiny = settings.models.unscored(lattice_of_words("", ["a"]))
        with settings.models.split(1)[0].sessions() as sessions:
            for method in self._methods:
                answer([type(method)(self._encodings).spell(tiny)], sessions, 1, SearchGoal(2))

    def outcomes(
        self, lattices: Iterable[Lattice], request: Request, report: Report
    ) -> Iterator[Outcome]:
        """In the lattices' order. The report gets each method's work."""
        # Methods that are being compared each have the machine to themselves.
        shares = self._settings.models.split(threads_to_use() if len(self._methods) == 1 else 1)
        groups = self._groups(lattices, request, report, shares[0])
        search = partial(self._search, request.goal)
        for group in map_in_threads(search, groups, shares, self._stop):
            yield from (_outcome(task, request) for task in group)

    def chunk(self, lattices: list[Lattice], request: Request) -> tuple[list[Outcome], Report]:
        """The same in one thread, for a worker."""
        (models,), report, began = self._settings.models.split(1), Report(), time.process_time()
        groups = self._groups(lattices, request, report, models)
        tasks = (task for group in groups for task in self._search(request.goal, group, models))
        outcomes = [_outcome(task, request) for task in tasks]
        report.worker_seconds = time.process_time() - began
        return outcomes, report

    def _stop(self) -> None:
        for method in self._methods:
            method.report.lm.abandon()

    def _groups(
        self, lattices: Iterable[Lattice], request: Request, report: Report, models: Ensemble
    ) -> Iterator[tuple[int, list[_Task]]]:
        for name, method in zip(METHODS[self._settings.method], self._methods, strict=True):
            method.report = report.methods[name] = MethodReport()
        groups = batches_by_size(
            self._tasks(lattices, request), attrgetter("load"), models.room, MAX_AT_ONCE
        )
        return ((next(self._numbers), group) for group in groups)

    def _tasks(self, lattices: Iterable[Lattice], request: Request) -> Iterator[_Task]:
        for lattice in lattices:
            try:
                task = self._task(lattice, request) if lattice.arcs else _Task(lattice)
            except InputError as error:
                task = _Task(failed_lattice(lattice, error))
            yield task

    def _task(self, lattice: Lattice, request: Request) -> _Task:
        settings, fits = self._settings, {}
        check_words(lattice, self._encodings.values())
        check_source(lattice, settings.models.scorers)
        if not lattice.acyclic:
            raise InputError("has a cycle, so it cannot be rescored")
        # The word penalty offsets the models' costs, so it has no say in an n-best list.
        own_penalty = {WORDS: lattice.weights()[WORDS]}
        lattice = settings.models.unscored(lattice).with_weights(request.weights)
        encoded = [method.spell(lattice) for method in self._methods]
        for name, scorer in settings.models.scorers.items():
            check_length(encoded[0], name, scorer)
            fits[name] = encoded[0].spellings[name].fit(encoded[0].lattice)
        if settings.nbest:
            for number, method in enumerate(self._methods):
                with method.report.whole.timed():
                    tree = nbest_tree(encoded[number].lattice, settings.nbest, own_penalty)
                    encoded[number] = encoded[number].take(tree)
                if settings.models.has_variants:  # of which the tree has kept one for each word
                    encoded[number] = method.spell(encoded[number].lattice)
        recombines = settings.models.recombines
        load = estimate_states(encoded[0], settings.beam, request.goal.every_arc, recombines)
        return _Task(lattice, encoded, load + settings.models.source_load, fits)

    def _search(
        self, goal: SearchGoal, numbered: tuple[int, list[_Task]], models: Ensemble
    ) -> list[_Task]:
        """Search a group by each method, from a cold cache."""
        number, group = numbered
        columns = list(zip(*(task.encoded for task in group if task.encoded), strict=True))
        turns = [(place, self._methods[place].report) for place in range(len(columns))]
        if number % 2:  # so that neither always goes first
            turns.reverse()
        elif number == 0 and len(turns) > 1:  # the first search pays for preparing the model
            uncharged = 0, MethodReport()
            turns.insert(0, uncharged)
        found = {}
        for place, report in turns:
            with report.whole.timed(), models.sessions(report.lm) as sessions:
                found[place] = answer(columns[place], sessions, self._settings.beam, goal)
        answers = zip(*(found[place] for place in sorted(found)), strict=True)
        return [replace(t, encoded=(), found=next(answers)) if t.encoded else t for t in group]


def _outcome(task: _Task, request: Request) -> Outcome:
    if task.found:
        return request.outcome(task.found, task.fits)
    return Outcome.of_pathless(task.lattice)


def _make_run(
    open_models: Callable[[], Ensemble], method: str, beam: float, nbest: int | None
) -> Run:
    return Run(Settings(open_models(), method, beam, nbest))
