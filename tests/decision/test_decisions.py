import json
import math
import random
from collections import Counter

import jiwer
import numpy as np
import pytest
import sacrebleu

import fstlm
from fstlm.lattice.posteriors import sample_paths
from fstlm.metrics import pairwise
from tests.conftest import DEMO, SAMPLE
from tests.oracles import Graph, rescored_strings

SMOOTHED = sacrebleu.BLEU(tokenize="none", smooth_method="add-k", effective_order=True)


def errors(words, reference):
    found = jiwer.process_words(" ".join(reference), " ".join(words))
    return found.substitutions + found.deletions + found.insertions


def bleu(words, reference):
    return SMOOTHED.sentence_score(" ".join(words), [" ".join(reference)]).score / 100


def test_pairwise_metrics_are_jiwers_and_sacrebleus():
    dice = random.Random(0)
    strings = [tuple(dice.choices(["a", "bb", "c"], k=n // 2)) for n in range(20)]
    for ours, theirs in ((pairwise.word_errors, errors), (pairwise.bleu, bleu)):
        expected = [[theirs(one, other) for other in strings] for one in strings]
        assert ours(strings) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("metric", "loss"), [("wer", errors), ("bleu", lambda *pair: -bleu(*pair))]
)
def test_mbr_takes_the_string_of_least_expected_loss(model, metric, loss):
    graphs = [Graph.random(seed, ["ein", "Mann", "mit", "Hund"], 5) for seed in range(15)]
    rescorer = fstlm.Rescorer(model, {"nlm": 0.1, "words": -1}, beam=math.inf)
    results = rescorer.rescore([each.lattice() for each in graphs], mbr=metric, sharpness=0.27)
    changed = 0
    for graph, result in zip(graphs, results, strict=True):
        costs = rescored_strings(graph, model, 0.1, -1)
        risks = {w: sum(loss(w, r) * math.exp(-0.3 * c) for r, c in costs.items()) for w in costs}
        assert risks[result.best.words] == pytest.approx(min(risks.values()), rel=1e-4)
        changed += result.best.cost > min(costs.values()) + 0.01
    assert changed


def test_paths_are_drawn_by_their_probability():
    lattice = Graph.random(5).lattice()
    drawn = Counter(tuple(path.tolist()) for path in sample_paths(lattice, 0.5, 20_000))
    masses = np.array(
        [math.exp(-0.5 * lattice.weighted_costs()[list(path)].sum()) for path in drawn]
    )
    assert len(drawn) > 5
    assert np.array(list(drawn.values())) / 20_000 == pytest.approx(masses / masses.sum(), abs=0.01)


def test_a_confidence_is_the_words_share_of_the_probability(model):
    arcs = [(0, 1, "a", 0), (1, 2, "b", 0), (1, 2, "c", math.log(3)), (2, 3, "d", 0)]
    lattices = [Graph([*arcs, (2, 3, "<eps>", 0.01)], {3: 0}).lattice(), Graph([], {}).lattice()]
    result, empty = fstlm.Rescorer(model, {"nlm": 0}).rescore(lattices, confidences=True)
    assert result.best.confidences == pytest.approx([1, 0.75, 0.5], abs=0.08)
    assert result.best.confidences[0] < 1
    assert empty.best is None


def test_the_commands_write_confidences(run, tmp_path):
    nodes = "I=0 t=0\nI=1 t=0.5\nI=2 t=1\n"
    links = "J=0 S=0 E=1 W=ein a=0\nJ=1 S=1 E=2 W=Mann a=0\nJ=2 S=1 E=2 W=Hund a=0\n"
    (tmp_path / "one.slf").write_text(f"VERSION=1.0\nN=3 L=3\n{nodes}{links}")
    command = "rescore", "one.slf", "--model", DEMO, "--confidences", "--mbr", "wer"
    shares = json.loads(run(*command).out)["confidences"]
    assert run(*command, "--output-format", "ctm").out == (
        f"one 1 0.00 0.50 ein {shares[0]:.3f}\none 1 0.50 0.50 Mann {shares[1]:.3f}\n"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--mbr ter", "--mbr takes wer or bleu"),
        ("--mbr wer --to far", "cannot go with"),
        ("--mbr wer --sharpness 0", "--sharpness must be above 0"),
        ("--confidences --output-format text", "jsonl or ctm"),
    ],
)
def test_wrong_calls(run, flags, message):
    done = run("rescore", SAMPLE / "sample.far", "--model", DEMO, *flags.split())
    assert (done.status, done.out) == (2, "")
    assert message in done.err
