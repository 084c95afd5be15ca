"""With many weights, MERT keeps them at a sane size."""

import numpy as np
import pytest

import fstlm
from fstlm.tuning.mert import Penalty
from tests.pipeline.test_faults import ARPA


def test_the_penalty_is_the_lowest_in_the_middle_half_of_each_interval():
    weights, direction, centre = np.random.default_rng(0).normal(size=(3, 5))
    edges = np.array([-9, -4, 3, 5.0])
    steps, penalties = Penalty(centre, 0.3).within_intervals(weights, direction, edges)
    for start, end, step, penalty in zip(edges, edges[1:], steps, penalties, strict=False):
        grid = np.linspace((3 * start + end) / 4, (start + 3 * end) / 4, 2001)
        on_grid = 0.3 * ((weights + grid[:, None] * direction - centre) ** 2).sum(axis=1)
        assert penalty == pytest.approx(on_grid.min(), abs=1e-4)
        assert step == pytest.approx(grid[on_grid.argmin()], abs=1e-2)


def test_weights_that_change_nothing_stay_where_they_start(tmp_path):
    """One sparse feature marks the right answer of the later sentences. Three others are 0."""
    lines = []
    for sentence in range(6):
        fires = "pp_good= 1" if sentence else ""
        lines.append(f"{sentence} ||| right ||| idle= 0 0 0 ||| -1\n")
        lines.append(f"{sentence} ||| right right ||| idle= 0 0 0 {fires} ||| -2\n")
    (tmp_path / "list").write_text("".join(lines))
    (tmp_path / "refs").write_text("right\n" + "right right\n" * 5)
    lattices = list(fstlm.read_lattices(tmp_path / "list"))
    rescorer = fstlm.Rescorer(ARPA)
    idle = ["idle_1", "idle_2", "idle_3"]
    weights = fstlm.tune(lattices, tmp_path / "refs", rescorer, "wer", vary=[*idle, "pp_good"])
    assert fstlm.evaluate(rescorer.rescore(lattices), tmp_path / "refs", "wer").score == 0
    assert max(abs(weights[name]) for name in idle) < 1.5
    assert max(map(abs, weights.values())) < 5
