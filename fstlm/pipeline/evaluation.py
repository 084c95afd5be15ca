"""Comparing hypotheses with references."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fstlm.encoding.text import split_words
from fstlm.errors import InputError
from fstlm.files import Paths, as_list, read_lines
from fstlm.metrics.bleu import Bleu
from fstlm.metrics.metric import Metric
from fstlm.metrics.wer import Wer


@dataclass(frozen=True)
class Evaluation:
    """A score in percent. As text it shows its parts and settings too."""

    score: float
    description: str

    def __str__(self) -> str:
        return self.description


def evaluate(
    hypotheses: Iterable[str],
    references: Paths,
    metric: str = "bleu",
    *,
    lowercase: bool = False,
    tokenise: str = "none",
) -> Evaluation:
    """Score sentences against one or more files of references, line for line.

    Args:
        metric: `bleu` or `wer`.
        tokenise: for BLEU, the name of one of sacreBLEU's tokenisers.
    """
    measure = choose_metric(metric, lowercase, tokenise)
    said = [" ".join(split_words(hypothesis)) for hypothesis in hypotheses]
    meant = read_references(references, len(said), "hypotheses")
    totals = np.sum([measure.statistics([h], r)[0] for h, r in zip(said, meant, strict=True)], 0)
    return Evaluation(float(measure.score(totals)), measure.describe(totals, len(meant[0])))


def choose_metric(name: str, lowercase: bool, tokenise: str) -> Metric:
    if name == "bleu":
        return Bleu(lowercase, tokenise)
    if name != "wer":
        raise InputError(f"no metric is called {name!r}; choose bleu or wer")
    if tokenise != "none":
        raise InputError("--tokenise is for BLEU; WER takes the words as they are")
    return Wer(lowercase)


def read_references(paths: Paths, count: int, things: str) -> list[Sequence[str]]:
    """The references of each of `count` things, one from each file."""
    files = []
    for path in as_list(paths):
        files.append([" ".join(split_words(line)) for line in read_lines(path)])
        if len(files[-1]) != count:
            raise InputError(f"{path}: has {len(files[-1])} lines, and there are {count} {things}")
    if not files or not count:
        raise InputError(f"there are no {things} with references")
    return list(zip(*files, strict=True))
