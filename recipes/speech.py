"""WER on CALLHOME and AN4: train on each set's text, tune on one half, rescore the other.

Usage: python -m recipes.speech DATA [callhome|an4]
"""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fstlm
from fstlm.formats.references import Sentences
from recipes.running import ROOT, saved, table

WORK = ROOT / "build" / "speech"
HELD_OUT = 20  # one training sentence in so many chooses the best epoch


@dataclass(frozen=True)
class Task:
    """Files, settings and starting weights. `half` puts each key in half 0 or 1."""

    text: str
    lattices: str
    references: str
    first_pass: str | None  # the decoder's own output, if the lattices' best paths are not that
    merges: int
    training: dict[str, Any]
    start: dict[str, float]
    half: Callable[[Sequence[str]], list[int]]


def by_place(keys: Sequence[str]) -> list[int]:
    """Calls follow one another, so at most one is cut in two."""
    return [2 * place // len(keys) for place in range(len(keys))]


def by_speaker(keys: Sequence[str]) -> list[int]:
    speakers = sorted({key.split("-")[1] for key in keys})
    return [speakers.index(key.split("-")[1]) % 2 for key in keys]


TASKS = {
    "callhome": Task(
        "lm-train.es.gz",
        "callhome_devtest.plf.gz",
        "callhome_devtest.oracle.es",
        None,
        1000,
        {"cells": 256, "embedding": 192, "batch": 64, "rate": 0.008, "epochs": 12},
        {"nlm": 0.3},
        by_place,
    ),
    "an4": Task(
        "an4_train.transcription",
        "lattices-slf.tar.gz",
        "an4_test.transcription",
        "pocketsphinx-1best.txt",
        300,
        {"cells": 128, "embedding": 64, "batch": 16, "dropout": 0.3, "epochs": 40},
        {"nlm": 8.0},  # the acoustic scores are unscaled
        by_speaker,
    ),
}


def trained(task: Task, data: Path, work: Path) -> fstlm.Model:
    if (work / "model" / "model.json").exists():
        return fstlm.Model.load(work / "model")
    lines = Sentences.read(data / task.text, None).texts
    text = saved(work / "train.txt", [line for n, line in enumerate(lines) if n % HELD_OUT])
    valid = saved(work / "valid.txt", lines[::HELD_OUT])
    encoding = fstlm.learn(text, "bpe", size=task.merges)
    return fstlm.train(text, encoding, work / "model", valid=valid, **task.training)


def measure(name: str, data: Path) -> list[str]:
    task, work = TASKS[name], WORK / name
    model = trained(task, data, work)
    lattices = list(fstlm.read_lattices(data / task.lattices))
    keys = [lattice.key for lattice in lattices]
    references = Sentences.read(data / task.references, None).matched(keys, len(keys), "lattices")
    halves, texts, tuned = task.half(keys), [""] * len(keys), []
    for half in (0, 1):
        dev, test = ([n for n, h in enumerate(halves) if h == side] for side in (half, 1 - half))
        rescorer = fstlm.Rescorer(model, task.start)
        dev_references = saved(work / "dev.txt", [references[n] for n in dev])
        weights = fstlm.tune([lattices[n] for n in dev], dev_references, rescorer, "wer")
        tuned.append(f"{weights['nlm']:.2f} and {weights['words']:.2f}")
        for n, result in zip(test, rescorer.rescore(lattices[n] for n in test), strict=True):
            texts[n] = result.text

    def text_of(hypothesis: fstlm.Hypothesis | None) -> str:
        return hypothesis.text if hypothesis else ""

    before: Sequence[str] = [text_of(lattice.best()) for lattice in lattices]
    if task.first_pass:
        before = Sentences.read(data / task.first_pass, True).matched(keys, len(keys), "lattices")
    oracle = [text_of(each.oracle(r)) for each, r in zip(lattices, references, strict=True)]
    meant = saved(work / "references.txt", references)
    after = fstlm.evaluate(texts, meant, "wer", baseline=before)
    first, floor = (fstlm.evaluate(each, meant, "wer").score for each in (before, oracle))
    return [
        name,
        f"{first:.2f}",
        f"{after.score:.2f}",
        f"{after.p:.4f}",
        f"{floor:.2f}",
        "; ".join(tuned),
    ]


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    rows = [measure(name, Path(sys.argv[1], name)) for name in sys.argv[2:] or TASKS]
    print(table(["Set", "First pass", "Rescored", "p", "Oracle", "LM weight and penalty"], rows))
