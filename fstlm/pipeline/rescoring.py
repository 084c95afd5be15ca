"""Rescoring a stream of lattices, as many at once as the memory budget allows."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fstlm.encoding.spelled import Spelled
from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.formats.weights import checked_weights, read_weights
from fstlm.lattice.assembly import FINAL, assemble
from fstlm.lattice.graph import WORDS, Lattice, Tape, Weights
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.nbest import nbest_tree, tree_hypotheses
from fstlm.lattice.prune import check_beam
from fstlm.pipeline.methods import METHODS, Method
from fstlm.pipeline.report import MethodReport, Report
from fstlm.pipeline.searchers import side_by_side, threads_to_use
from fstlm.pipeline.streams import refused
from fstlm.pipeline.suitability import check_words, warn_if_unsuited
from fstlm.scorers.model import Model
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.unknown import UNKNOWN_COST, UnknownRule, check_unknown_rule
from fstlm.search.answers import best_strings, rescored_lattices
from fstlm.search.beam import load_of
from fstlm.search.cache import PrefixCache, capacity
from fstlm.search.defaults import BEAM, LATTICE_BEAM, MEMORY

LONE_MODEL = "nlm"
MOST_AT_ONCE = 2000  # lattices, so that tiny ones too come out in a steady stream
SAME_COST = 0.01

Models = Model | PathLike | Mapping[str, Model | PathLike]
Solve = Callable[[Sequence[Spelled], PrefixCache, str, float], list[Spelled]]


@dataclass(frozen=True)
class _Task:
    """A lattice, and for each method what is to be searched, or was found. Nothing with no path."""

    lattice: Lattice
    spelled: Sequence[Spelled] = ()
    load: int = 0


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
        self.name, self._model = named_model(model)
        given = (
            weights if isinstance(weights, Mapping) else read_weights(weights) if weights else {}
        )
        self.weights = {self.name: 1.0} | checked_weights(given)
        self.report, self._warned = Report(), False
        self._method, self._nbest, self._beam = method, nbest, math.inf if nbest else beam
        self._unknown, self._memory = check_unknown_rule(unknown), memory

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
        methods = {name: kind(self._model.encoding) for name, kind in METHODS[self._method].items()}
        report = self.report = Report(methods={name: m.report for name, m in methods.items()})
        # Methods that are being compared each have the machine to themselves.
        threads = threads_to_use() if len(methods) == 1 else 1
        scorers = [self._model.scorer.fork() for _ in range(threads)]
        self._warm_up(scorers[0])
        began, cpu, memory = time.perf_counter(), time.process_time(), self._memory / threads

        def search(numbered: tuple[int, list[_Task]], scorer: Scorer) -> list[_Task]:
            number, group = numbered
            turns = list(enumerate(report.methods.values()))
            if len(turns) > 1 and number == 0:  # the first search pays for preparing the model
                turns.append((0, MethodReport()))
            tasks, found = [task for task in group if task.spelled], {}
            turns = turns if number % 2 else turns[::-1]  # so that neither always goes first
            for place, effort in turns if tasks else ():
                cache = PrefixCache(scorer, self._unknown, memory, effort.lm)
                with effort.whole.timed(), cache:
                    found[place] = solve(
                        [t.spelled[place] for t in tasks], cache, self.name, self._beam
                    )
            answers = zip(*(found[place] for place in sorted(found)), strict=True)
            return [
                replace(task, spelled=next(answers)) if task.spelled else task for task in group
            ]

        groups = _groups(
            self._tasks(lattices, list(methods.values()), every_arc), capacity(scorers[0], memory)
        )
        for group in side_by_side(search, enumerate(groups), scorers):
            self._warned = self._warned or warn_if_unsuited(report.arcs, self._model.encoding)
            for task in group:
                report.count(task.lattice)
                yield self._note(task.spelled) if task.spelled else task.lattice
                report.seconds = time.perf_counter() - began
                report.cpu_seconds = time.process_time() - cpu

    def _tasks(
        self, lattices: Iterable[Lattice], methods: Sequence[Method], every_arc: bool
    ) -> Iterator[_Task]:
        checked = False
        for lattice in lattices:
            if not lattice.arcs:
                self.report.agreed += not lattice.error
                yield _Task(lattice)
                continue
            check_words(lattice, self._model.encoding)
            lattice = lattice.with_cost(self.name, np.zeros(lattice.arcs))  # in place of any old
            if not checked:
                checked = bool(lattice.weights(self.weights))
            try:
                task = self._task(lattice, methods, every_arc)
            except InputError as error:
                task = _Task(refused(lattice, error))
            yield task

    def _task(self, lattice: Lattice, methods: Sequence[Method], every_arc: bool) -> _Task:
        if not lattice.acyclic:
            raise InputError("has a cycle, so it cannot be rescored")
        own_penalty = lattice.weights()[WORDS]
        lattice = lattice.with_weights(self.weights)
        spelled = [method.spell(lattice) for method in methods]
        self.report.arcs += spelled[0].fit()
        if self._nbest:
            for number, method in enumerate(methods):
                with method.report.whole.timed():
                    # The word penalty offsets the model's costs, so it has no say without them.
                    tree = nbest_tree(spelled[number].lattice, self._nbest, {WORDS: own_penalty})
                    spelled[number] = spelled[number].take(tree)
        return _Task(lattice, spelled, load_of(spelled[0], self._beam, every_arc))

    def _warm_up(self, scorer: Scorer) -> None:
        """Load the compiled code, so that its time is not put down to the lattices."""
        arcs = np.array([0, 1]), np.array([1, FINAL])
        tiny = assemble("", 0, *arcs, Tape(np.array([1, 0]), {1: "a"}), {self.name: np.zeros(2)})
        with PrefixCache(scorer) as cache:
            for kind in METHODS[self._method].values():
                best_strings([kind(self._model.encoding).spell(tiny)], cache, self.name, BEAM, 2)

    def _note(self, answers: Sequence[Spelled]) -> Lattice:
        """Add the methods' answers for a lattice to the report, and return the first."""
        paths = [answer.best_path() for answer in answers]
        costs = [path.lattice.weigh().sum() for path in paths]
        self.report.agreed += bool(max(costs) - min(costs) <= SAME_COST)
        unknown = paths[0].fit().unknown_words
        self.report.unknown_words += unknown
        self.report.unknown_lattices += unknown > 0
        return answers[0].lattice


def named_model(model: Models) -> tuple[str, Model]:
    """The name of a model's score, and the model."""
    models = model if isinstance(model, Mapping) else {LONE_MODEL: model}
    if len(models) != 1:
        raise InputError(f"rescoring takes one model, not {len(models)}")
    ((name, only),) = models.items()
    if name in (WORDS, "version") or name.split() != [name]:
        raise InputError(f"a model cannot be called {name!r}")
    return name, only if isinstance(only, Model) else Model.load(only)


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
