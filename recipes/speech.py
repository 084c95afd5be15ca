"""WER on CALLHOME and AN4: train on each set's text, tune on one half, rescore the other.

Usage: python -m recipes.speech DATA [callhome|an4]
"""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

import fstlm
from fstlm.encoding.text import split_words
from fstlm.formats.references import Sentences
from fstlm.metrics.evaluation import Evaluation
from recipes.running import ROOT, saved, table

WORK = ROOT / "build" / "speech"
HELD_OUT = 20  # one training sentence in so many chooses the best epoch
SHARPNESSES = (0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Task:
    """Files, settings and starting weights. `half` puts each key in half 0 or 1."""

    text: str
    lattices: str
    references: str
    first_pass: str | None  # the decoder's own output, if the lattices' best paths are not that
    encoding: dict[str, Any]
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
        {"size": 1000},
        {"cells": 256, "embedding": 192, "batch": 64, "rate": 0.008, "epochs": 12},
        {"nlm": 0.3},
        by_place,
    ),
    "an4": Task(
        "an4_train.transcription",
        "lattices-slf.tar.gz",
        "an4_test.transcription",
        "pocketsphinx-1best.txt",
        {"size": 300},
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
    encoding = fstlm.learn(text, **task.encoding)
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


class Trial:
    """A task's model, lattices and references. Lattices are known by their places."""

    def __init__(self, task: Task, data: Path, work: Path) -> None:
        self.task, self.work, self.model = task, work, trained(task, data, work)
        self.lattices = list(fstlm.read_lattices(data / task.lattices))
        self.keys = [lattice.key for lattice in self.lattices]
        self.references = self.match_to(data / task.references, None)

    def match_to(self, path: Path, keyed: bool | None) -> Sequence[str]:
        return Sentences.read(path, keyed).match_to(self.keys, len(self.keys), "lattices")

    def take(self, places: Sequence[int]) -> list[fstlm.Lattice]:
        return [self.lattices[n] for n in places]

    def folds(self) -> Iterator[tuple[fstlm.Rescorer, list[int], list[int]]]:
        """Both ways round: a rescorer, the half that it was tuned on, and the other."""
        halves = self.task.half(self.keys)
        first, second = ([n for n, half in enumerate(halves) if half == side] for side in (0, 1))
        for dev, test in ((first, second), (second, first)):
            rescorer = fstlm.Rescorer(self.model, self.task.start)
            meant = saved(self.work / "dev.txt", [self.references[n] for n in dev])
            fstlm.tune(self.take(dev), meant, rescorer, "wer")
            yield rescorer, dev, test

    def evaluate(self, texts: Sequence[str], baseline: Sequence[str] | None = None) -> Evaluation:
        meant = saved(self.work / "references.txt", self.references)
        return fstlm.evaluate(texts, meant, "wer", baseline=baseline)

    def sharpness(self, rescorer: fstlm.Rescorer, dev: Sequence[int]) -> float:
        """The one that gives the best confidences."""

        def merit(sharpness: float) -> float:
            results = rescorer.rescore(self.take(dev), confidences=True, sharpness=sharpness)
            return normalised_cross_entropy(list(results), [self.references[n] for n in dev])

        return max(SHARPNESSES, key=merit)


def measure(name: str, data: Path) -> list[str]:
    trial, tuned = Trial(TASKS[name], data, WORK / name), []
    plain, careful = ([fstlm.Result(key) for key in trial.keys] for _ in range(2))
    for rescorer, dev, test in trial.folds():
        sharpness, chosen = trial.sharpness(rescorer, dev), trial.take(test)
        tuned.append("{nlm:.2f}, {words:.2f}, {0:g}".format(sharpness, **rescorer.weights))
        cheapest = list(rescorer.rescore(chosen))
        rank_by_risk = rescorer.rescore(chosen, mbr="wer", confidences=True, sharpness=sharpness)
        for n, *results in zip(test, cheapest, rank_by_risk, strict=True):
            plain[n], careful[n] = results

    def text_of(hypothesis: fstlm.Hypothesis | None) -> str:
        return hypothesis.text if hypothesis else ""

    before: Sequence[str] = [text_of(lattice.best()) for lattice in trial.lattices]
    if trial.task.first_pass:
        before = trial.match_to(data / trial.task.first_pass, True)
    oracle = list(map(text_of, map(fstlm.Lattice.oracle, trial.lattices, trial.references)))
    texts, safest = ([result.text for result in results] for results in (plain, careful))
    after, entropy = (
        trial.evaluate(texts, before),
        normalised_cross_entropy(careful, trial.references),
    )
    first, floor, mbr = (trial.evaluate(each).score for each in (before, oracle, safest))
    return [
        *(name, f"{first:.2f}", f"{after.score:.2f}", f"{after.p:.4f}", f"{mbr:.2f}"),
        *(f"{entropy:.2f}", f"{floor:.2f}", "; ".join(tuned)),
    ]


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    rows = [measure(name, Path(sys.argv[1], name)) for name in sys.argv[2:] or TASKS]
    heads = ["Set", "First pass", "Rescored", "p", "With MBR", "NCE", "Oracle"]
    print(table([*heads, "LM weight, penalty, sharpness"], rows))
