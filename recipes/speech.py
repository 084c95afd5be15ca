"""WER on CALLHOME and AN4: train on each set's text, tune on one half, rescore the other.

Usage: python -m recipes.speech DATA [callhome|an4]
"""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

import fstlm
from fstlm.encoding.text import split_words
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


def normalised_cross_entropy(results: Sequence[fstlm.Result], references: Sequence[str]) -> float:
    """NIST's: the share of the doubt about which words are right that the confidences remove."""
    right, shares = list[bool](), list[float]()
    for result, reference in zip(results, references, strict=True):
        if best := result.best:
            edits = Levenshtein.editops(best.words, split_words(reference))
            wrong = {edit.src_pos for edit in edits if edit.tag != "insert"}
            right += [place not in wrong for place in range(len(best.words))]
            shares += best.confidences or ()

    def entropy(guesses: Any) -> float:
        return -np.log(np.where(right, guesses, 1 - guesses)).sum()

    return 1 - entropy(np.array(shares)) / entropy(np.mean(right))


def measure(name: str, data: Path) -> list[str]:
    task, work = TASKS[name], WORK / name
    model = trained(task, data, work)
    lattices = list(fstlm.read_lattices(data / task.lattices))
    keys = [lattice.key for lattice in lattices]
    references = Sentences.read(data / task.references, None).matched(keys, len(keys), "lattices")
    halves, tuned = task.half(keys), []
    plain, careful = ([fstlm.Result(key) for key in keys] for _ in range(2))
    for half in (0, 1):
        dev, test = ([n for n, h in enumerate(halves) if h == side] for side in (half, 1 - half))
        rescorer = fstlm.Rescorer(model, task.start)
        dev_references = saved(work / "dev.txt", [references[n] for n in dev])
        weights = fstlm.tune([lattices[n] for n in dev], dev_references, rescorer, "wer")
        tuned.append(f"{weights['nlm']:.2f} and {weights['words']:.2f}")
        chosen = [lattices[n] for n in test]
        ways = list(rescorer.rescore(chosen)), rescorer.rescore(chosen, mbr="wer", confidences=True)
        for n, *results in zip(test, *ways, strict=True):
            plain[n], careful[n] = results

    def text_of(hypothesis: fstlm.Hypothesis | None) -> str:
        return hypothesis.text if hypothesis else ""

    before: Sequence[str] = [text_of(lattice.best()) for lattice in lattices]
    if task.first_pass:
        before = Sentences.read(data / task.first_pass, True).matched(keys, len(keys), "lattices")
    oracle = [text_of(each.oracle(r)) for each, r in zip(lattices, references, strict=True)]
    meant = saved(work / "references.txt", references)
    texts, by_risk = ([result.text for result in results] for results in (plain, careful))
    after = fstlm.evaluate(texts, meant, "wer", baseline=before)
    first, floor, mbr = (fstlm.evaluate(x, meant, "wer").score for x in (before, oracle, by_risk))
    return [
        *(name, f"{first:.2f}", f"{after.score:.2f}", f"{after.p:.4f}", f"{mbr:.2f}"),
        *(f"{normalised_cross_entropy(careful, references):.2f}", f"{floor:.2f}", "; ".join(tuned)),
    ]


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    rows = [measure(name, Path(sys.argv[1], name)) for name in sys.argv[2:] or TASKS]
    heads = ["Set", "First pass", "Rescored", "p", "With MBR", "NCE", "Oracle"]
    print(table([*heads, "LM weight and penalty"], rows))
