"""N-gram models beside KenLM, on one core: estimating, opening and scoring; and the exact search.

Usage: python -m recipes.ngrams DATA [--lmplz PROGRAM]
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import fstlm
from fstlm.files import read_lines
from fstlm.formats.references import Sentences
from fstlm.lattice.arrays import offsets
from fstlm.ngram.model import NgramModel
from recipes.running import FSTLM, ROOT, SEARCH_ERROR_MARGIN, run, table, write_lines

REPEATS = 3  # each short job is run so often, by turns with its rival, and the fastest counts
ORDER = 4
SCORED_WORDS = 1_000_000
SEARCH_WEIGHTS = {"AN4": (1, 8, 20), "Multi30K": (0.5,)}
CORE = max(os.sched_getaffinity(0))

Row = list[str]


def compare(job: str, ours: float, theirs: float, unit: str, target: str = "") -> Row:
    decimals = 0 if unit == "MB" else 3 if ours < 1 else 2
    figures = [f"{figure:,.{decimals}f} {unit}" for figure in (ours, theirs)]
    return [job, *figures, f"{ours / theirs:.2f}", target]


@dataclass(frozen=True)
class Comparison:
    """The jobs, each of which yields rows of the table. They must run in this order."""

    data: Path
    work: Path
    lmplz: str

    def estimating(self) -> Iterator[Row]:
        lines = list(read_lines(self.data / "earnings" / "lm-train.txt.xz"))
        text = write_lines(self.work / "earnings.txt", lines)
        ours, theirs = self._fastest(*self._estimators(text))
        difference = largest_difference(self.work / "fstlm.arpa", self.work / "lmplz.arpa")
        yield ["Estimating: largest log10 difference", f"{difference:.1e}", "", "", "≤ 0.0001"]
        yield compare("Estimating: time", ours["seconds"], theirs["seconds"], "s", "≤ 1.5")
        yield compare("Estimating: peak memory", ours["megabytes"], theirs["megabytes"], "MB")

        larger_text = write_lines(self.work / "larger.txt", ten_times(lines))
        ours_larger, theirs_larger = self._fastest(*self._estimators(larger_text), repeats=1)
        for name, key, unit in ("time", "seconds", "s"), ("peak memory", "megabytes", "MB"):
            yield compare(f"Ten times the text: {name}", ours_larger[key], theirs_larger[key], unit)
            growth = ours_larger[key] / ours[key], theirs_larger[key] / theirs[key]
            yield [f"Growth in {name}", *(f"{each:.1f} ×" for each in growth), "", "≤ 12 ×"]

    def _estimators(self, text: Path) -> list[Sequence[object]]:
        ours = FSTLM, "ngram", text, "--order", ORDER, "-o", self.work / "fstlm.arpa"
        theirs = self.lmplz, "-o", ORDER, "-S", "300M", "-T", self.work, "--discount_fallback"
        files = "--text", text, "--arpa", self.work / "lmplz.arpa"
        return [("program", *ours), ("program", *theirs, *files)]

    def opening(self) -> Iterator[Row]:
        packed = self.data / "librispeech" / "sphinx-en-us.arpa.xz"
        arpa, mapped = self.work / "sphinx.arpa", self.work / "sphinx.ngram"
        with arpa.open("wb") as file:
            subprocess.run(["xz", "--decompress", "--stdout", packed], stdout=file, check=True)
        run(FSTLM, "ngram", arpa, "-o", mapped)
        ours, theirs, ours_mapped = self._fastest(
            ["fstlm", arpa], ["kenlm", arpa], ["fstlm", mapped]
        )
        yield compare("Opening ARPA: time", ours["seconds"], theirs["seconds"], "s", "≤ 1.2")
        yield compare("Opening ARPA: memory", ours["megabytes"], theirs["megabytes"], "MB", "≤ 2")
        totals = ours["process_seconds"], theirs["process_seconds"]
        yield compare("Opening ARPA: time of the whole process", *totals, "s")
        seconds = ours_mapped["seconds"], theirs["seconds"]
        yield compare("Opening `.ngram`: time, against KenLM's ARPA", *seconds, "s", "≤ 0.1")
        size = mapped.stat().st_size / sum(NgramModel.load(mapped).counts)
        yield ["`.ngram`: bytes per n-gram", f"{size:.1f}", "", "", "≤ 20"]
        copies = self._copies_in_memory(mapped)
        yield ["`.ngram`: copies in memory with two workers", f"{copies:.2f}", "", "", "1"]

    def _copies_in_memory(self, model: Path) -> float:
        """Sum the file's proportional set size over the processes, all of which must map it."""
        lattices = list(fstlm.read_lattices(self.data / "an4" / "lattices-slf.tar.gz"))
        with fstlm.Rescorer(model, beam=3, jobs=2) as rescorer:
            list(rescorer.rescore(lattices))
            shares = list(_shares_of_mapping(model))
        if len(shares) != 3:
            raise RuntimeError(f"{len(shares)} processes map the model, not one and two workers")
        return sum(shares) / model.stat().st_size

    def scoring(self) -> Iterator[Row]:
        lines = list(read_lines(self.work / "earnings.txt"))
        count = np.searchsorted(np.cumsum([len(line.split()) for line in lines]), SCORED_WORDS)
        text = write_lines(self.work / "scored.txt", lines[: count + 1])
        ours, theirs = self._fastest(
            ["fstlm", self.work / "sphinx.ngram", text], ["kenlm", self.work / "sphinx.arpa", text]
        )
        difference = np.abs(np.divide(ours["costs"], theirs["costs"]) - 1).max()
        yield ["Scoring: largest relative difference in cost", f"{difference:.1e}", "", "", ""]
        yield compare("Scoring: time", ours["warm_seconds"], theirs["warm_seconds"], "s", "< 1")
        first = ours["cold_seconds"], theirs["cold_seconds"]
        yield compare("Scoring: time with Numba's start-up", *first, "s")

    def _fastest(self, *jobs: Sequence[object], repeats: int = REPEATS) -> list[dict[str, Any]]:
        """Run jobs of `recipes.ngram_jobs` by turns, and return the lowest figures of each."""
        out = self.work / "job.json"
        runs: list[list[dict[str, Any]]] = [[] for _ in jobs]
        for _ in range(repeats):
            for job, results in zip(jobs, runs, strict=True):
                usage = run(sys.executable, "-m", "recipes.ngram_jobs", out, *job, core=CORE)
                results.append(json.loads(out.read_text()) | {"process_seconds": usage.cpu_seconds})
        return [{key: min(each[key] for each in results) for key in results[0]} for results in runs]


def _shares_of_mapping(path: Path) -> Iterator[int]:
    """Yield the bytes of a file that Linux charges to each process that maps it."""
    for smaps in Path("/proc").glob("[0-9]*/smaps"):
        try:
            _, *mappings = smaps.read_text().split(f" {path}\n")
        except OSError:  # the process has ended, or is another user's
            continue
        if mappings:
            yield sum(1024 * int(each.partition("\nPss:")[2].split()[0]) for each in mappings)


def ten_times(lines: Sequence[str]) -> Iterator[str]:
    """Yield the lines, and then nine copies with the words of each line shuffled."""
    yield from lines
    sentences = [line.split() for line in lines]
    words = np.array([word for sentence in sentences for word in sentence], object)
    lengths = np.array(list(map(len, sentences)))
    line_of_word = np.arange(len(lines)).repeat(lengths)
    dice = np.random.default_rng(0)
    for _ in range(9):
        shuffled = words[np.argsort(line_of_word + dice.random(len(words)))].tolist()
        for first, stop in pairwise(offsets(lengths).tolist()):
            yield " ".join(shuffled[first:stop])


def largest_difference(ours: Path, theirs: Path) -> float:
    """Compare every log probability and back-off weight. The n-grams must be the same."""
    models = NgramModel.load(ours), NgramModel.load(theirs)
    largest = 0.0
    for first, second in zip(*(model.sections() for model in models), strict=True):
        if models[0].words != models[1].words or not np.array_equal(first.words, second.words):
            raise RuntimeError("the two models have different n-grams")
        largest = max(largest, np.abs(np.subtract(first[1:], second[1:])).max())
    return float(largest)


def search_rows(data: Path, work: Path) -> Iterator[Row]:
    """Compare the default search with `--beam 6`."""
    an4, multi30k = data / "an4", data / "multi30k"
    text = write_lines(
        work / "an4.txt", Sentences.read(an4 / "an4_train.transcription", None).texts
    )
    tasks = {
        "AN4": (fstlm.estimate(text), fstlm.read_lattices(an4 / "lattices-slf.tar.gz")),
        "Multi30K": (
            fstlm.load_scorer(multi30k / "first-pass-4gram.arpa.xz"),
            fstlm.read_lattices(multi30k / "val.far.xz", multi30k / "words.syms"),
        ),
    }
    for name, (model, stream) in tasks.items():
        lattices = list(stream)
        for weight in SEARCH_WEIGHTS[name]:
            pruned, pruned_time = _search(fstlm.Rescorer(model, {"nlm": weight}, beam=6), lattices)
            found, default_time = _search(fstlm.Rescorer(model, {"nlm": weight}), lattices)
            best, _ = _search(fstlm.Rescorer(model, {"nlm": weight}, beam=math.inf), lattices)
            errors = [
                f"{np.mean(costs > best + SEARCH_ERROR_MARGIN):.1%}" for costs in (pruned, found)
            ]
            yield [name, f"{weight:g}", errors[0], pruned_time, errors[1], default_time]


def _search(rescorer: fstlm.Rescorer, lattices: Sequence[fstlm.Lattice]) -> tuple[Any, str]:
    """Return the best costs, and the CPU milliseconds for a lattice."""
    list(rescorer.rescore(lattices[:1]))
    began = time.process_time()
    costs = [result.hypotheses[0].cost for result in rescorer.rescore(lattices)]
    return np.array(costs), f"{1000 * (time.process_time() - began) / len(lattices):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m recipes.ngrams")
    parser.add_argument("data", type=Path, help="with earnings, librispeech, an4 and multi30k")
    parser.add_argument("--lmplz", default="lmplz", help="KenLM's estimator")
    given = parser.parse_args()
    if not shutil.which(given.lmplz):
        parser.error(f"{given.lmplz}: not found; docs/ngrams.md says how to build it")
    os.sched_setaffinity(0, {CORE})
    (ROOT / "build").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=ROOT / "build") as folder:
        work = Path(folder).resolve()
        jobs = Comparison(given.data, work, given.lmplz)
        rows = [*jobs.estimating(), *jobs.opening(), *jobs.scoring()]
        print(table(["Job", "fstlm", "KenLM", "Ratio", "Target"], rows), flush=True)
        heads = ["Lattices", "LM weight", "Errors at beam 6", "ms", "Errors by default", "ms"]
        print(table(heads, search_rows(given.data, work)))


if __name__ == "__main__":
    main()
