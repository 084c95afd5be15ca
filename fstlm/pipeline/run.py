"""One run of rescoring: lattices are spelled as they come, and searched in groups."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fstlm.encoding.spelled import Spelled
from fstlm.errors import InputError, within
from fstlm.lattice.assembly import FINAL, assemble
from fstlm.lattice.graph import WORDS, Lattice, Tape, Weights
from fstlm.lattice.nbest import nbest_tree
from fstlm.pipeline.methods import METHODS
from fstlm.pipeline.report import MethodReport, Report
from fstlm.pipeline.streams import refused
from fstlm.pipeline.suitability import check_words
from fstlm.pipeline.threads import side_by_side, threads_to_use
from fstlm.scorers.model import Model
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.unknown import UnknownRule
from fstlm.search.answers import best_strings
from fstlm.search.beam import load_of
from fstlm.search.cache import PrefixCache, capacity

log = logging.getLogger(__name__)

MOST_AT_ONCE = 2000  # lattices, so that tiny ones too come out in a steady stream
SAME_COST = 0.01

Solve = Callable[[Sequence[Spelled], PrefixCache, str, float], list[Spelled]]


@dataclass(frozen=True)
class Settings:
    """As `Rescorer` describes them."""

    name: str
    model: Model
    method: str
    beam: float
    nbest: int | None
    unknown: UnknownRule
    memory: float


@dataclass(frozen=True)
class _Task:
    """A lattice, and for each method what is to be searched, or was found. Nothing with no path."""

    lattice: Lattice
    spelled: Sequence[Spelled] = ()
    load: int = 0


class Run:
    """`solve` is what is asked of the search, and `every_arc` whether that is more than a path."""

    def __init__(self, settings: Settings, weights: Weights, solve: Solve, every_arc: bool) -> None:
        self._settings, self._weights = settings, weights
        self._solve, self._every_arc = solve, every_arc
        kinds = METHODS[settings.method]
        self._methods = [kind(settings.model.encoding) for kind in kinds.values()]
        self.report = Report(
            methods=dict(zip(kinds, (m.report for m in self._methods), strict=True))
        )
        # Methods that are being compared each have the machine to themselves.
        self._threads = threads_to_use() if len(kinds) == 1 else 1
        self._memory = settings.memory / self._threads

    def answers(self, lattices: Iterable[Lattice]) -> Iterator[Lattice]:
        """What the first method found for each lattice, in their order."""
        scorers = [self._settings.model.scorer.fork() for _ in range(self._threads)]
        self._warm_up(scorers[0])
        began, cpu = time.perf_counter(), time.process_time()
        groups = _groups(self._tasks(lattices), capacity(scorers[0], self._memory))
        for group in side_by_side(self._search, enumerate(groups), scorers, self._stop):
            for task in group:
                self.report.count(task.lattice)
                self.report.agreed += not (task.spelled or task.lattice.error)  # on no path
                yield self._note(task.spelled) if task.spelled else task.lattice
                self.report.seconds = time.perf_counter() - began
                self.report.cpu_seconds = time.process_time() - cpu

    def _stop(self) -> None:
        for method in self._methods:
            method.report.lm.abandon()

    def _warm_up(self, scorer: Scorer) -> None:
        """Load the compiled code, so that its time is not put down to the lattices."""
        name, arcs = self._settings.name, (np.array([0, 1]), np.array([1, FINAL]))
        tiny = assemble("", 0, *arcs, Tape(np.array([1, 0]), {1: "a"}), {name: np.zeros(2)})
        with PrefixCache(scorer) as cache:
            for method in self._methods:
                spelled = type(method)(self._settings.model.encoding).spell(tiny)
                best_strings([spelled], cache, name, 1, 2)

    def _tasks(self, lattices: Iterable[Lattice]) -> Iterator[_Task]:
        first = True
        for lattice in lattices:
            if not lattice.arcs:
                yield _Task(lattice)
                continue
            if first:
                self._check_first(lattice)
                first = False
            try:
                task = self._task(lattice)
            except InputError as error:
                task = _Task(refused(lattice, error))
            yield task

    def _check_first(self, lattice: Lattice) -> None:
        """What is amiss with the first lattice is most likely amiss with the call."""
        name = self._settings.name
        with within(f"lattice {lattice.key}"):
            check_words(lattice, self._settings.model.encoding)
        lattice.with_cost(name, np.zeros(lattice.arcs)).check_weights(self._weights)
        if name in lattice.costs:
            log.warning("the model's costs replace those that the lattices call %r", name)

    def _task(self, lattice: Lattice) -> _Task:
        check_words(lattice, self._settings.model.encoding)
        if not lattice.acyclic:
            raise InputError("has a cycle, so it cannot be rescored")
        # The word penalty offsets the model's costs, so it has no say in an n-best list.
        own_penalty = {WORDS: lattice.weights()[WORDS]}
        lattice = lattice.with_cost(self._settings.name, np.zeros(lattice.arcs))
        lattice = lattice.with_weights(self._weights)
        spelled = [method.spell(lattice) for method in self._methods]
        self.report.arcs += spelled[0].fit()
        if self._settings.nbest:
            for number, method in enumerate(self._methods):
                with method.report.whole.timed():
                    tree = nbest_tree(spelled[number].lattice, self._settings.nbest, own_penalty)
                    spelled[number] = spelled[number].take(tree)
        return _Task(lattice, spelled, load_of(spelled[0], self._settings.beam, self._every_arc))

    def _search(self, numbered: tuple[int, list[_Task]], scorer: Scorer) -> list[_Task]:
        """Search a group by each method, from a cold cache."""
        (number, group), settings = numbered, self._settings
        columns = list(zip(*(task.spelled for task in group if task.spelled), strict=True))
        turns = [(place, self._methods[place].report) for place in range(len(columns))]
        if number % 2:  # so that neither always goes first
            turns.reverse()
        elif number == 0 and len(turns) > 1:  # the first search pays for preparing the model
            uncharged = 0, MethodReport()
            turns.insert(0, uncharged)
        found = {}
        for place, report in turns:
            cache = PrefixCache(scorer, settings.unknown, self._memory, report.lm)
            with report.whole.timed(), cache:
                found[place] = self._solve(columns[place], cache, settings.name, settings.beam)
        answers = zip(*(found[place] for place in sorted(found)), strict=True)
        return [replace(task, spelled=next(answers)) if task.spelled else task for task in group]

    def _note(self, answers: Sequence[Spelled]) -> Lattice:
        """Add the methods' answers for a lattice to the report, and return the first."""
        paths = [answer.best_path() for answer in answers]
        costs = [path.lattice.weigh().sum() for path in paths]
        self.report.agreed += bool(max(costs) - min(costs) <= SAME_COST)
        unknown = paths[0].fit().unknown_words
        self.report.unknown_words += unknown
        self.report.unknown_lattices += unknown > 0
        return answers[0].lattice


def _groups(tasks: Iterable[_Task], room: int) -> Iterator[list[_Task]]:
    """Runs of tasks whose loads fit in `room`; one that is larger goes alone."""
    group: list[_Task] = []
    load = 0
    for task in tasks:
        if group and (load + task.load > room or len(group) == MOST_AT_ONCE):
            yield group
            group, load = [], 0
        group.append(task)
        load += task.load
    if group:
        yield group
