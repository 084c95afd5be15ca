"""With n-gram models alone, the default search is exact, and gives way to a beam at its limit."""

import itertools
import json
import math
import random
from pathlib import Path

import pytest

import fstlm
from fstlm.scorers.ngram import NgramScorer
from fstlm.search import lattice_search
from tests.ngram.models import WORDS, RandomModel

MODEL = RandomModel(order=3, seed=0)
MODEL.logs = {ngram: 5 * log for ngram, log in MODEL.logs.items()}  # so that pruning goes wrong
CHOICES = [word for word in WORDS if word.isalpha() or "-" in word]


class Sausage:
    """A lattice with a choice of words at each position, and the true cost of every string."""

    def __init__(self, seed, length=5):
        dice = random.Random(seed)
        self.slots = [{word: dice.uniform(0, 30) for word in CHOICES} for _ in range(length)]
        self.costs = {
            words: MODEL.cost(words) + sum(map(dict.get, self.slots, words))
            for words in itertools.product(*self.slots)
        }
        self.best = min(self.costs.values())

    def save(self, path):
        arcs = [
            f"{state} {state + 1} {word} {word} {cost}\n"
            for state, slot in enumerate(self.slots)
            for word, cost in slot.items()
        ]
        path.write_text("".join(arcs) + f"{len(self.slots)}\n")
        return path


@pytest.fixture
def sausages():
    return [Sausage(seed) for seed in range(30)]


@pytest.fixture
def files(sausages, tmp_path):
    return [each.save(tmp_path / f"u{n}.fst.txt") for n, each in enumerate(sausages)]


def best_costs(files, **options):
    rescorer = fstlm.Rescorer(NgramScorer(MODEL.build()), **options)
    return [result.best.cost for result in rescorer.rescore(fstlm.read_lattices(files))]


def test_the_default_is_exact_and_a_given_beam_is_honoured(run, sausages, files):
    exact = pytest.approx([each.best for each in sausages], abs=1e-3)
    assert best_costs(files) == exact
    assert best_costs(files, beam=6.0) != exact

    MODEL.build().save("lm.ngram")
    for options, is_exact in ([], True), (["--beam", 6], False), (["--jobs", 2], True):
        done = run("rescore", *files, "--model", "lm.ngram", "--output-format", "jsonl", *options)
        assert ([json.loads(row)["cost"] for row in done.out.splitlines()] == exact) == is_exact


def test_nbest_lists_and_rescored_lattices_are_exact(sausages, files):
    rescorer = fstlm.Rescorer(NgramScorer(MODEL.build()))
    results = list(rescorer.rescore(fstlm.read_lattices(files), top=20))
    lattices = rescorer.rescore_lattices(fstlm.read_lattices(files), math.inf)
    for sausage, result, lattice in zip(sausages, results, lattices, strict=True):
        lowest = sorted(sausage.costs.values())[:20]
        assert [each.cost for each in result.hypotheses] == pytest.approx(lowest, abs=1e-3)
        found = {each.words: each.cost for each in lattice.nbest(1000)}
        assert found == pytest.approx(sausage.costs, abs=1e-3)


def test_only_a_lattice_beyond_the_limit_falls_back(sausages, files, monkeypatch, caplog):
    long = Sausage(0, length=1)
    long.slots *= 14
    path = long.save(Path(files[0]).with_name("long.fst.txt"))
    (pruned,) = best_costs(path, beam=6.0)
    monkeypatch.setattr(lattice_search, "MAX_EXACT_BATCH_HYPOTHESES", 200)
    monkeypatch.setattr(lattice_search, "MAX_HYPOTHESES", 120)
    expected = [each.best for each in sausages[:6]]
    expected.insert(2, pruned)
    assert best_costs([*files[:2], path, *files[2:6]]) == pytest.approx(expected, abs=1e-3)
    (warning,) = caplog.messages
    assert warning.startswith("lattice long: an exact search needs more") and "--beam 6" in warning
