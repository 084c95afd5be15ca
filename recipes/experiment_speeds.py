"""The thesis's table 5.4 and figure 5.1, and the speed and memory of the thesis's network."""

import json
import os
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import fstlm
from fstlm.encoding.text_statistics import TextStatistics
from fstlm.files import read_lines
from fstlm.lattice.graph import Weights
from recipes.plots import plot
from recipes.running import FSTLM, Outcome, Study, run, table, write_lines
from recipes.thesis_decoder import decode_all

TIMED_LATTICES = 100
THESIS_SPEED_UP = 2.1
BATCH_SIZES = [2**power for power in range(11)]

PRESET_FLAGS = "--preset", "thesis", "--epochs", 1
PRESET_LINES = 5000
PRESET_LATTICES = 30


def fst_and_online_table(study: Study, model: fstlm.Model, weights: Weights) -> str:
    """Return table 5.4: the time of the online and FST methods, in both decoders."""

    def measure() -> dict[str, list[float]]:
        lattices = study.read(study.test)[:TIMED_LATTICES]
        rescorer = fstlm.Rescorer(model, weights, method="both")
        list(rescorer.rescore(lattices))
        methods = rescorer.report.summary()["methods"]
        thesis_online = decode_all(lattices, model, weights, "arc")
        thesis_fst = decode_all(lattices, model, weights, "state")
        return {
            "The thesis's decoder": [thesis_online["seconds"], thesis_fst["seconds"]],
            "fstlm": [methods["online"]["seconds"], methods["fst"]["seconds"]],
        }

    rows = [
        [decoder, f"{online:.1f}", f"{fst:.1f}", f"{online / fst:.2f}"]
        for decoder, (online, fst) in study.stage("two ways in", measure).items()
    ]
    rows.append(["In the thesis", "", "", f"{THESIS_SPEED_UP}"])
    return table(["Decoder", "Online s", "FST s", "Speed-up of FST"], rows)


def plot_batch_sizes(study: Study, model: fstlm.Model) -> None:
    """Plot figure 5.1: the LM's speed against its batch size."""
    seconds = 0.02 if study.quick else 1

    def steps_per_second(batch_size: int) -> float:
        scorer = model.scorer
        states = np.full(batch_size, scorer.start())
        units = np.arange(batch_size) % model.shape.units
        scorer.release(scorer.advance(states, units))  # the first call at a new size is slow
        calls = 0
        started = time.perf_counter()
        while time.perf_counter() < started + seconds:
            scorer.release(scorer.advance(states, units))
            calls += 1
        return calls * batch_size / (time.perf_counter() - started)

    speeds = study.stage("batches", lambda: list(map(steps_per_second, BATCH_SIZES)))
    points = [
        (size, speed / speeds[0], "") for size, speed in zip(BATCH_SIZES, speeds, strict=True)
    ]
    path = study.work / "batches.png"
    plot(path, {"BPE": points}, "Batch size", "Speed against batch 1", log_axes="x")


def thesis_preset_table(study: Study, encoding: Path) -> str:
    """Return the speed and peak memory of training and rescoring with the `thesis` preset."""
    measured = study.stage("thesis preset", partial(_measure_preset, study, encoding))
    rows = [[job, f"{speed:.0f}", f"{memory:.0f}"] for job, (speed, memory) in measured.items()]
    return table(["The `thesis` preset", "A second", "Peak MB"], rows)


def _measure_preset(study: Study, encoding: Path) -> Outcome:
    """Train for a few updates, which give no useful model, and rescore a few lattices with it."""
    line_count = 100 if study.quick else PRESET_LINES
    text = write_lines(study.work / "preset.txt", islice(read_lines(study.texts[0]), line_count))
    model = study.work / "preset"
    training = run(FSTLM, "train", text, "--encoding", encoding, *PRESET_FLAGS, "-o", model)
    units = TextStatistics.of(text, fstlm.Encoding.load(encoding)).tokens.units

    lattice_count = 1 if study.quick else PRESET_LATTICES
    lattices = study.work / "preset.far"
    report = study.work / "preset.report"
    fstlm.write_lattices(study.read(study.test)[:lattice_count], lattices)
    flags = "--model", model, "--report", report, "-o", os.devnull
    rescoring = run(FSTLM, "rescore", lattices, *flags)
    stats = json.loads(report.read_text())
    return {
        "Training, in units, start-up included": (units / training.seconds, training.megabytes),
        "Rescoring, in LM steps": (stats["lm_steps"] / stats["seconds"], rescoring.megabytes),
    }
