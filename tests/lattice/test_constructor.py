"""The public ways to build a Lattice check what they are given."""

import math
import random

import numpy as np
import pynini
import pytest

from fstlm import InputError, Lattice

WORDS = {1: "eins", 2: "zwei", 3: "drei"}
ARCS = {"source": [0, 1, 2], "target": [1, 2, 3], "labels": [1, 2, 0], "costs": {"lm": [1, 2, 4]}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": [1, 2]}, r"target has the shape \(2,\); 3 arcs need \(3,\)"),
        ({"costs": {"lm": [[1, 2, 4]]}}, r"costs\['lm'\] has the shape"),
        ({"costs": {"lm": [1, math.nan, 4]}}, "NaN"),
        ({"costs": {"words": [1, 2, 4]}}, "word count"),
        ({"times": [0, 1, 2]}, r"3 arcs need \(3, 2\)"),
        ({"labels": ["eins", "zwei", ""]}, "labels is not an array of numbers"),
        ({"labels": [1, 1.5, 0]}, "labels takes integers from 0 up, not 1.5"),
        ({"labels": [1, 9, 0]}, "label 9 is not in the symbol table"),
        ({"target": [1, 2, -1]}, "not -1"),
        ({"source": [0, 0, 2]}, "no arc leaves state 1"),
        ({"target": [2, 2, 3]}, "no arc enters state 1"),
        ({"source": [0, 3, 2], "target": [3, 2, 1]}, "an arc leaves state 3"),
        ({"source": [1, 2, 3], "target": [2, 3, 4]}, "no arc leaves state 0"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(change, cause):
    with pytest.raises(InputError, match=f"lattice u7: .*{cause}"):
        Lattice("u7", symbols=WORDS, **ARCS | change)


@pytest.mark.parametrize("seed", range(4))
def test_arcs_may_be_in_any_order_and_need_no_closing_arc(seed):
    arcs = [(0, 50, 1, 1.0), (50, 7, 2, 2.0), (0, 7, 3, 8.0), (7, 10**9, 3, 0.5)]
    random.Random(seed).shuffle(arcs)
    source, target, labels, costs = zip(*arcs, strict=True)
    times = [(label, label + 1) for label in labels]
    lattice = Lattice("u", source, target, labels, {"lm": costs}, WORDS, times=times)
    for copy in (lattice, Lattice.from_fst(lattice.to_fst())):
        found = [(hypothesis.text, hypothesis.cost) for hypothesis in copy.nbest(3)]
        assert found == [("eins zwei drei", 3.5), ("drei drei", 8.5)]
    assert lattice.best().times == ((1, 2), (2, 3), (3, 4))


def test_valid_arrays_stay_as_they_are(sample):
    old = sample[0]
    new = Lattice(
        old.key, old.source, old.target, old.labels, old.costs, old.symbols, context=("a",)
    )
    for name in ("source", "target", "labels"):
        assert np.array_equal(getattr(new, name), getattr(old, name))
    assert (new.best(), new.context) == (old.best(), ("a",))
    assert Lattice("empty", [], [], [], {}, {}).best() is None


def test_a_cycle_is_found():
    assert not Lattice("u", [0, 1, 1], [1, 0, 2], [1, 2, 0], {}, WORDS).acyclic


@pytest.mark.parametrize("arc_type", ["standard", "log"])
@pytest.mark.parametrize("target", [-1, 1, 10**6])
def test_an_fst_with_an_arc_to_no_state_is_refused(capfd, arc_type, target):
    fst = pynini.accep("", arc_type=arc_type)
    fst.add_arc(0, pynini.Arc(1, 1, pynini.Weight.one(fst.weight_type()), target))
    with pytest.raises(InputError, match=f"state 0 has an arc to state {target}, which does not"):
        Lattice.from_fst(fst, symbols=WORDS)
    assert not capfd.readouterr().err
