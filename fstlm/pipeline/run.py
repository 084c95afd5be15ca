"""One run of rescoring: lattices are spelled as they come, and searched in groups."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fstlm.encoding.encoding import Fit
from fstlm.encoding.spelled import Spelled
from fstlm.errors import InputError, within
from fstlm.lattice.assembly import of_words
from fstlm.lattice.graph import WORDS, Lattice, Weights
from fstlm.lattice.nbest import nbest_tree
from fstlm.pipeline.ensemble import Ensemble
from fstlm.pipeline.methods import METHODS
from fstlm.pipeline.report import MethodReport, Report
from fstlm.pipeline.streams import refused
from fstlm.pipeline.suitability import check_length, check_source, check_words
from fstlm.pipeline.threads import side_by_side, threads_to_use
from fstlm.scorers.ngram import NgramScorer
from fstlm.search.answers import Answer, Question, answer
from fstlm.search.beam import load_of

log = logging.getLogger(__name__)

MOST_AT_ONCE = 2000  # lattices, so that tiny ones too come out in a steady stream
SAME_COST = 0.01


@dataclass(frozen=True)
class Settings:
    """As `Rescorer` describes them."""

    models: Ensemble
    method: str
    beam: float
    nbest: int | None


@dataclass(frozen=True)
class _Task:
    """A lattice, and for each method what is to be searched and was found. Nothing with no path."""

    lattice: Lattice
    spelled: Sequence[Spelled] = ()
    load: int = 0
    found: Sequence[Answer] = ()


class Run:
    def __init__(self, settings: Settings, weights: Weights, question: Question) -> None:
        self._settings, self._weights, self._question = settings, weights, question
        self._encodings, kinds = settings.models.encodings, METHODS[settings.method]
        self._methods = [kind(self._encodings) for kind in kinds.values()]
        self._context_is_wasted = all(
            each.backward or each.reads or isinstance(each, NgramScorer)
            for each in settings.models.scorers.values()
        )
        self.report = Report(
            methods=dict(zip(kinds, (m.report for m in self._methods), strict=True)),
            arcs=dict.fromkeys(self._encodings, Fit()),
        )

    def answers(self, lattices: Iterable[Lattice]) -> Iterator[Answer]:
        """What the first method found for each lattice, in their order."""
        # Methods that are being compared each have the machine to themselves.
        workers = self._settings.models.split(threads_to_use() if len(self._methods) == 1 else 1)
        self._warm_up(workers[0])
        began, cpu = time.perf_counter(), time.process_time()
        groups = _groups(self._tasks(lattices), workers[0].room)
        for group in side_by_side(self._search, enumerate(groups), workers, self._stop):
            for task in group:
                self.report.count(task.lattice)
                self.report.agreed += not (task.found or task.lattice.error)  # on no path
                pathless = Answer(Spelled(task.lattice, {}), task.lattice)
                yield self._note(task.found) if task.found else pathless
                self.report.seconds = time.perf_counter() - began
                self.report.cpu_seconds = time.process_time() - cpu

    def _stop(self) -> None:
        for method in self._methods:
            method.report.lm.abandon()

    def _warm_up(self, models: Ensemble) -> None:
        """Load the compiled code, so that its time is not put down to the lattices."""
        tiny = self._unscored(of_words("", ["a"]))
        with models.readers() as readers:
            for method in self._methods:
                answer([type(method)(self._encodings).spell(tiny)], readers, 1, Question(2))

    def _unscored(self, lattice: Lattice) -> Lattice:
        zeros = dict.fromkeys(self._encodings, np.zeros(lattice.arcs))
        return replace(lattice, costs={**lattice.costs, **zeros})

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
        with within(f"lattice {lattice.key}"):
            check_words(lattice, self._encodings.values())
            check_source(lattice, self._settings.models.scorers, measure=False)
        self._unscored(lattice).check_weights(self._weights)
        for name in sorted(self._encodings.keys() & lattice.costs.keys()):
            log.warning("the model's costs replace those that the lattices call %r", name)

    def _task(self, lattice: Lattice) -> _Task:
        settings = self._settings
        check_words(lattice, self._encodings.values())
        check_source(lattice, settings.models.scorers)
        if not lattice.acyclic:
            raise InputError("has a cycle, so it cannot be rescored")
        if lattice.context and self._context_is_wasted:
            log.warning("context is left unread: n-gram, backward and attention models read none")
            self._context_is_wasted = False
        # The word penalty offsets the models' costs, so it has no say in an n-best list.
        own_penalty = {WORDS: lattice.weights()[WORDS]}
        lattice = self._unscored(lattice).with_weights(self._weights)
        spelled = [method.spell(lattice) for method in self._methods]
        for name, scorer in settings.models.scorers.items():
            check_length(spelled[0], name, scorer)
            self.report.arcs[name] += spelled[0].spellings[name].fit(spelled[0].lattice)
        if settings.nbest:
            for number, method in enumerate(self._methods):
                with method.report.whole.timed():
                    tree = nbest_tree(spelled[number].lattice, settings.nbest, own_penalty)
                    spelled[number] = spelled[number].take(tree)
                if settings.models.has_variants:  # of which the tree has kept one for each word
                    spelled[number] = method.spell(spelled[number].lattice)
        recombines = not settings.models.state_bytes
        load = load_of(spelled[0], settings.beam, self._question.every_arc, recombines)
        return _Task(lattice, spelled, load + settings.models.source_load)

    def _search(self, numbered: tuple[int, list[_Task]], models: Ensemble) -> list[_Task]:
        """Search a group by each method, from a cold cache."""
        number, group = numbered
        columns = list(zip(*(task.spelled for task in group if task.spelled), strict=True))
        turns = [(place, self._methods[place].report) for place in range(len(columns))]
        if number % 2:  # so that neither always goes first
            turns.reverse()
        elif number == 0 and len(turns) > 1:  # the first search pays for preparing the model
            uncharged = 0, MethodReport()
            turns.insert(0, uncharged)
        found = {}
        for place, report in turns:
            with report.whole.timed(), models.readers(report.lm) as readers:
                found[place] = answer(columns[place], readers, self._settings.beam, self._question)
        answers = zip(*(found[place] for place in sorted(found)), strict=True)
        return [_Task(t.lattice, found=next(answers)) if t.spelled else t for t in group]

    def _note(self, answers: Sequence[Answer]) -> Answer:
        """Add the methods' answers for a lattice to the report, and return the first."""
        paths = [each.strings.best_path() for each in answers]
        costs = [path.lattice.weigh().sum() for path in paths]
        self.report.agreed += bool(max(costs) - min(costs) <= SAME_COST)
        flags = [spelling.has_unknown() for spelling in paths[0].spellings.values()]
        unknown = int(np.any(flags, axis=0).sum())
        self.report.unknown_words += unknown
        self.report.unknown_lattices += unknown > 0
        return answers[0]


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
