import json

import numpy as np
import pytest

import fstlm
from fstlm.metrics.wer import Wer
from fstlm.tuning.mert import Pool
from tests.conftest import DEMO, SAMPLE
from tests.oracles import BackOff, Graph


@pytest.mark.parametrize("seed", range(10))
def test_the_line_search_is_at_least_as_good_as_a_fine_grid(seed):
    dice = np.random.default_rng(seed)
    sentences = [
        np.c_[dice.normal(size=(n, 3)), dice.integers(4, size=(n, 3)), np.full(n, 9)]
        for n in dice.integers(1, 9, 12)
    ]
    start, way = dice.normal(size=(2, 2))

    def error_rate(step):
        weights = np.r_[1, start + step * way]
        totals = sum(rows[np.argmin(rows[:, :3] @ weights), 3:] for rows in sentences)
        return 100 * totals[:3].sum() / totals[3]

    step, gain = Pool.join(sentences, 2, Wer()).line_search(start, way, -2, 2)
    assert -gain == pytest.approx(error_rate(step))
    assert -gain <= min(map(error_rate, np.linspace(-2, 2, 400))) + 1e-9


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "sign", "nbest"), [("bleu", 1, None), ("wer", -1, 20)])
def test_tuning_improves_on_its_start(demo, sample, tmp_path, metric, sign, nbest):
    lines = (SAMPLE / "sample.ref.de").read_text().splitlines(keepends=True)
    (tmp_path / "references").write_text("".join(lines[:21]))
    lattices = [*sample[:20], Graph([], {}).lattice()]
    rescorer = fstlm.Rescorer(demo, {"nlm": 0.1, "words": 6}, beam=3, nbest=nbest)

    def measure():
        texts = [result.text for result in rescorer.rescore(lattices)]
        return sign * fstlm.evaluate(texts, tmp_path / "references", metric).score

    before = measure()
    weights = fstlm.tune(lattices, tmp_path / "references", rescorer, metric)
    assert weights == rescorer.weights and weights["nlm"] > 0.1
    assert measure() > before + 2


@pytest.mark.slow
def test_any_number_of_weights_are_tuned_and_plotted(run, tmp_path, sample):
    lines = (SAMPLE / "sample.ref.de").read_text().splitlines()[:15]
    (tmp_path / "references").write_text("\n".join(lines))
    fstlm.write_lattices(sample[:15], "dev.far")
    BackOff(sorted(set(" ".join(lines).split()))).save(tmp_path / "noise.arpa")
    models = "dev.far", "--model", f"good={DEMO}", "--model", "$noise$=noise.arpa", "--beam", 3
    tuning = "--references", "references", "--weight", "$noise$=4", "--vary", "lattice"
    assert run("tune", *models, *tuning, "--plot", "plot.svg", "-o", "weights.json").status == 0
    weights = json.loads((tmp_path / "weights.json").read_text())
    assert weights["$noise$"] < weights["good"] and weights["lattice"] != 1
    for name in ("good", "$noise$", "words", "lattice"):
        assert (
            f"weight of {name} (chosen: {weights[name]:.3g})" in (tmp_path / "plot.svg").read_text()
        )

    def bleu(*flags):
        return fstlm.evaluate(run("rescore", *models, *flags).out.splitlines(), "references").score

    assert bleu("--weights", "weights.json") > bleu("--weight", "$noise$=4") + 5
    assert "no score 'graph' to tune" in run("tune", *models, *tuning, "--vary", "graph").err
    assert "a plot's name must end in" in run("tune", *models, *tuning, "--plot", "plot").err
    assert "--lm-weight is for a lone model" in run("rescore", *models, "--lm-weight", 1).err
