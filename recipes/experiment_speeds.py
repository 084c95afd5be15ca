"""The thesis's table 5.4 and figure 5.1, and its own network's speed and memory."""

import json
import time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import fstlm
from fstlm.encoding.text_statistics import TextStatistics
from fstlm.files import read_lines
from fstlm.lattice.graph import Weights
from recipes.plots import plot
from recipes.running import FSTLM, Study, run, saved, table
from recipes.thesis_decoder import decode_all

LATTICES, PRESET_LATTICES, PRESET_LINES = 100, 30, 5000
PRESET = "--preset", "thesis", "--epochs", 1
BATCHES = [2**power for power in range(11)]
THESIS_SPEED_UP = 2.1


def two_ways_in(study: Study, model: fstlm.Model, weights: Weights) -> str:
    def measure() -> dict[str, list[float]]:
        lattices = study.read(study.test)[:LATTICES]
        rescorer = fstlm.Rescorer(model, weights, method="both")
        list(rescorer.rescore(lattices))
        methods = rescorer.report.summary()["methods"]
        unbatched = [decode_all(lattices, model, weights, calls) for calls in ("arc", "state")]
        return {
            "The thesis's decoder": [outcome["seconds"] for outcome in unbatched],
            "fstlm": [methods[name]["seconds"] for name in ("online", "fst")],
        }

    times = study.stage("two ways in", measure)
    rows = [[name, f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}"] for name, (a, b) in times.items()]
    rows.append(["In the thesis", "", "", f"{THESIS_SPEED_UP}"])
    return table(["Decoder", "Online s", "FST s", "Speed-up of FST"], rows)


def plot_batches(study: Study, model: fstlm.Model) -> None:
    def steps_a_second(batch: int) -> float:
        scorer = model.scorer
        states, units = np.full(batch, scorer.start()), np.arange(batch) % model.shape.units
        scorer.release(scorer.advance(states, units))
        began, calls = time.perf_counter(), 0
        while time.perf_counter() < began + (0.02 if study.quick else 1):
            scorer.release(scorer.advance(states, units))
            calls += 1
        return calls * batch / (time.perf_counter() - began)

    speeds = study.stage("batches", lambda: list(map(steps_a_second, BATCHES)))
    points = [(batch, speed / speeds[0], "") for batch, speed in zip(BATCHES, speeds, strict=True)]
    plot(study.work / "batches.png", {"BPE": points}, "Batch size", "Speed against batch 1", "x")


def thesis_preset(study: Study, encoding: Path) -> str:
    """A few updates, which show the cost of training and give no useful model."""
    used = study.stage("thesis preset", partial(_try_preset, study, encoding))
    rows = [[job, f"{speed:.0f}", f"{megabytes:.0f}"] for job, (speed, megabytes) in used.items()]
    return table(["The `thesis` preset", "A second", "Peak MB"], rows)


def _try_preset(study: Study, encoding: Path) -> dict[str, Any]:
    lines, lattices = (100, 1) if study.quick else (PRESET_LINES, PRESET_LATTICES)
    text = saved(study.work / "preset.txt", islice(read_lines(study.texts[0]), lines))
    model, few, report = (study.work / name for name in ("preset", "preset.far", "preset.report"))
    training = run(FSTLM, "train", text, "--encoding", encoding, *PRESET, "-o", model)
    units = TextStatistics.of(text, fstlm.Encoding.load(encoding)).tokens.units
    fstlm.write_lattices(study.read(study.test)[:lattices], few)
    rescoring = run(FSTLM, "rescore", few, "--model", model, "--report", report, "-o", "/dev/null")
    done = json.loads(report.read_text())
    return {
        "Training, in units, start-up included": (units / training.seconds, training.megabytes),
        "Rescoring, in LM steps": (done["lm_steps"] / done["seconds"], rescoring.megabytes),
    }
