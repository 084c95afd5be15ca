import math

import numpy as np
import pytest

import fstlm
from fstlm.lattice.constructors import lattice_of_words
from fstlm.networks.lstm import LSTMNetwork
from fstlm.training.corpus import PADDING, Corpus
from fstlm.training.objectives import OBJECTIVES, Sample
from fstlm.training.settings import CHOICES
from tests.oracles import lstm_logits
from tests.training.test_training import TEXT, TINY

UNITS, DRAWS = [3, 9, 9, 20, 41], 5


def softmax(scores, target, shares):
    return -math.log(scores[target] / scores.sum())


def self_normalised(scores, target, shares):
    return softmax(scores, target, shares) + 0.1 * math.log(scores.sum()) ** 2


def importance(scores, target, shares):
    weighed = scores / (1 - (1 - shares) ** DRAWS)
    return -math.log(weighed[target] / sum(weighed[u] for u in {target, *UNITS}))


def blackout(scores, target, shares):
    weighed, others = scores / shares**0.4, [unit for unit in UNITS if unit != target]
    chances = weighed / weighed[[target, *others]].sum()
    return -math.log(chances[target]) - np.log(1 - chances[others]).sum()


def nce(scores, target, shares):
    from_data = scores / (scores + DRAWS * shares)
    return -math.log(from_data[target]) - np.log(1 - from_data[UNITS]).sum()


@pytest.mark.parametrize("name", CHOICES["objective"])
def test_each_loss_is_its_formula(model, name):
    dice, parameters = np.random.default_rng(0), model.parameters
    shares = dice.dirichlet(np.ones(model.shape.units))
    features, targets = dice.normal(size=(4, 6)).astype(np.float32), np.array([3, 4, 9, 50], "i4")
    units = [*sorted({*UNITS}), PADDING] if name == "importance" else UNITS
    sample = Sample(np.array(units, np.int32), np.float32(DRAWS))
    network, formula = LSTMNetwork(model.shape, parameters), globals()[name.replace("-", "_")]
    losses = OBJECTIVES[name](shares, DRAWS).losses(network, features, targets, sample)
    scores = np.exp(features @ parameters["embedding"].T + parameters["output_bias"], dtype=float)
    expected = [formula(*pair, shares) for pair in zip(scores, targets, strict=True)]
    assert losses.numpy() == pytest.approx(expected, rel=1e-3)


def test_a_partition_holds_the_targets_of_its_run(tmp_path, model):
    corpus = Corpus.encode(TEXT, model.encoding, tmp_path / "units")
    windows = list(corpus.windows(4, 3, None))
    pairs = list(OBJECTIVES["importance"](corpus.frequencies, 40).with_samples(windows, None))
    assert [id(window) for window, _ in pairs] == list(map(id, windows))
    for (_, targets), sample in pairs:
        assert len(sample.units) == 40 and {*targets.flat} <= {*sample.units, PADDING}
    assert len(windows) / 10 < len({id(sample) for _, sample in pairs}) < len(windows) / 2


@pytest.mark.slow
@pytest.mark.parametrize("name", CHOICES["objective"][1:])
def test_each_learns_and_reports_the_true_perplexity(tmp_path, model, name):
    settings = TINY | {"objective": name, "samples": 30}
    fstlm.train(TEXT, model.encoding, tmp_path, valid=TEXT, **settings)
    trained, lines = fstlm.Model.load(tmp_path), TEXT.read_text().splitlines()
    first, last = (epoch["validation"] for epoch in trained.training["perplexities"])
    words = sum(len(line.split()) + 1 for line in lines)
    assert last < 0.8 * first
    assert last == pytest.approx(math.exp(sum(fstlm.score(lines, trained)) / words), 1e-4)
    if name in ("importance", "blackout"):
        with pytest.raises(fstlm.InputError, match="--objective nce or self-normalised"):
            fstlm.Rescorer(trained, unnormalised=True)
        return

    strings = [[u for w in trained.encoding.encode(line.split()) for u in w] for line in lines]
    normalisers = np.log(np.exp(np.concatenate([lstm_logits(trained, s) for s in strings])).sum(1))
    strays = {"mean": normalisers.mean(), "deviation": normalisers.std()}
    assert trained.training["log_normaliser"] == pytest.approx(strays, abs=1e-3)
    assert abs(strays["mean"]) < 0.5
    lattice = lattice_of_words("", lines[0].split())
    (result,) = fstlm.Rescorer(trained, unnormalised=True).rescore([lattice])
    own = lstm_logits(trained, strings[0])[range(len(strings[0]) + 1), [*strings[0], 1]]
    assert result.best.scores["nlm"] == pytest.approx((strays["mean"] - own).sum(), abs=1e-2)
