"""The Scorer's contract as a test, which users can run on a scorer of their own."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from fstlm.encoding.units import END
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.scorers.loading import AnyModel, load_scorer
from fstlm.scorers.protocol import Scorer, needs_release

STRINGS, LENGTH = 12, 5


def check_scorer(model: AnyModel, source: Any = None, *, tolerance: float = 1e-3) -> None:
    """Test that a scorer keeps the contract that `Scorer` describes.

    Random unit strings are scored one at a time. The same costs must then come from batches, from
    old handles, after other handles are released, and from forks on two threads.

    Args:
        model: a Scorer, or anything else that `load_scorer` opens.
        source: an input for a scorer that `reads` one.
        tolerance: how far two costs of one unit after one history may differ.

    Raises:
        AssertionError: names the rule that the scorer breaks.
        InputError: the model cannot be opened, or needs a source.
    """
    scorer = load_scorer(model)
    if scorer.reads and source is None:
        raise InputError(f"the scorer reads {scorer.reads!r}, so the check needs a source")
    _require(scorer.state_bytes >= 0, "state_bytes must be 0 or more")
    strings = _random_strings(len(scorer.encoding.units))
    expected = np.vstack([_batch_costs(scorer, source, string[None]) for string in strings])

    def require_same(costs: Floats, rule: str) -> None:
        difference = np.abs(costs - expected).max()
        _require(difference <= tolerance, f"{rule}; they differ by up to {difference:.3g}")

    require_same(
        _batch_costs(scorer, source, strings),
        "a batch must give the costs that its rows give alone",
    )
    require_same(
        _costs_from_old_handles(scorer, source, strings),
        "a handle must give the same costs after other handles are made",
    )
    require_same(
        _batch_costs(scorer, source, strings, release_early=needs_release(scorer)),
        "a handle must give the same costs after other handles are released",
    )
    forks = [fork for fork in (scorer.fork(), scorer.fork()) if fork is not None]
    with ThreadPoolExecutor(2) as threads:
        for costs in threads.map(lambda fork: _batch_costs(fork, source, strings), forks):
            require_same(costs, "forks on two threads must give the scorer's own costs")


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def _random_strings(unit_count: int) -> Ints:
    """Return [strings, length] units. Few units are used, so that strings share prefixes."""
    random = np.random.default_rng(0)
    units = np.append(random.integers(END + 1, unit_count, 3), unit_count - 1)
    strings = random.choice(units, (STRINGS, LENGTH))
    strings[:, -1] = END
    return strings


def _batch_costs(scorer: Scorer, source: Any, strings: Ints, release_early: bool = False) -> Floats:
    """Return [strings, length] costs, scoring all strings together from left to right."""
    with _calling(scorer, source) as caller:
        states = np.full(len(strings), caller.root)
        columns = [caller.cost(states, strings[:, 0])]
        for position in range(1, strings.shape[1]):
            states = caller.advance(states, strings[:, position - 1])
            if release_early and not scorer.needs_ancestors:
                caller.release_all_but([caller.root, *states.tolist()])
            if release_early:  # these may take the numbers that have just been released
                caller.advance(states, strings[:, 0])
            columns.append(caller.cost(states, strings[:, position]))
        return np.stack(columns, axis=1)


def _costs_from_old_handles(scorer: Scorer, source: Any, strings: Ints) -> Floats:
    """Return [strings, length] costs from one call, made after every state has been computed."""
    with _calling(scorer, source) as caller:
        columns = [np.full(len(strings), caller.root)]
        for units in strings.T[:-1]:
            columns.append(caller.advance(columns[-1], units))
        states = np.stack(columns, axis=1)
        return caller.cost(states.ravel(), strings.ravel()).reshape(strings.shape)


class _Caller:
    """Calls a scorer as a search would, and checks the form of what it returns."""

    def __init__(self, scorer: Scorer, source: Any) -> None:
        self._scorer = scorer
        self._live: dict[int, None] = {}  # in the order in which they were made
        start = scorer.start_from([source]) if scorer.reads else [scorer.start()]
        (self.root,) = self._own(np.asarray(start), 1).tolist()

    def advance(self, states: Ints, units: Ints) -> Ints:
        return self._own(self._call("advance", states, units), len(states))

    def cost(self, states: Ints, units: Ints) -> Floats:
        costs = self._call("cost", states, units)
        _require(costs.shape == units.shape, "cost must return one number for each unit")
        _require(bool(np.isfinite(costs).all()), "every cost must be finite")
        return costs.astype(np.float64)

    def release_all_but(self, kept: Sequence[int]) -> None:
        released = [handle for handle in reversed(self._live) if handle not in kept]
        self._live = {handle: None for handle in self._live if handle in kept}
        if needs_release(self._scorer):
            self._scorer.release(np.array(released, np.int64))

    def _call(self, method: str, states: Ints, units: Ints) -> Any:
        arguments = states.copy(), units.copy()
        returned = np.array(getattr(self._scorer, method)(*arguments))
        unchanged = np.array_equal(arguments, (states, units))
        _require(unchanged, f"{method} must not change the arrays that it is given")
        return returned

    def _own(self, handles: Any, count: int) -> Ints:
        _require(handles.shape == (count,), "there must be one handle for each history")
        are_whole = handles.dtype.kind in "iu" and handles.min() >= 0
        _require(are_whole, "handles must be whole numbers from 0 up")
        known = len(self._live)
        self._live |= dict.fromkeys(handles.tolist())
        if self._scorer.recombines is False:
            are_new = len(self._live) == known + count
            _require(are_new, "with recombines = False, every handle returned must be a new one")
        return handles.astype(np.int64)


@contextmanager
def _calling(scorer: Scorer, source: Any) -> Iterator[_Caller]:
    caller = _Caller(scorer, source)
    yield caller
    caller.release_all_but([])
