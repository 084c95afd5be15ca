"""Comparing hypotheses with references."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike, Paths, as_list, name_of_file, read_lines
from fstlm.formats.references import Sentences
from fstlm.lattice.arrays import Floats
from fstlm.lattice.hypothesis import Result
from fstlm.metrics.bleu import Bleu
from fstlm.metrics.metric import Metric
from fstlm.metrics.significance import paired_bootstrap
from fstlm.metrics.wer import Wer

Hypotheses = PathLike | Iterable[str] | Iterable[Result]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """A score in percent. As text it shows its parts and settings too.

    Attributes:
        p: the share of resampled test sets on which it is no better than the baseline, if any.
    """

    score: float
    description: str
    p: float | None = None

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class References:
    """A metric, and the references of each lattice of a run."""

    name: str
    metric: Metric
    references: Sequence[Sequence[str]]

    @classmethod
    def read(
        cls,
        keys: Sequence[str],
        part: slice,
        references: Paths,
        metric: str,
        lowercase: bool,
        tokenise: str,
        keyed: bool | None,
    ) -> "References":
        """Read the references of the lattices with these keys, and keep one `part` of them."""
        measure = choose_metric(metric, lowercase, tokenise)
        return cls(metric.upper(), measure, references_of(references, keys, keyed)[part])

    def statistics(self, texts: Sequence[str]) -> Floats:
        pairs = zip(texts, self.references, strict=True)
        return np.concatenate([self.metric.statistics([text], meant) for text, meant in pairs])


def evaluate(
    hypotheses: Hypotheses,
    references: Paths,
    metric: str = "bleu",
    *,
    baseline: Hypotheses | None = None,
    lowercase: bool = False,
    tokenise: str = "none",
    keyed: bool | None = None,
) -> Evaluation:
    """Score sentences, results or a file of sentences against one or more files of references.

    They are matched by key where both have keys, and else line for line.

    Args:
        metric: `bleu` or `wer`.
        baseline: other hypotheses, to compare with by paired bootstrap resampling.
        tokenise: for BLEU, the name of one of sacreBLEU's tokenisers.
        keyed: whether lines that are not trn start with a key. By default they do only if their
            first words are keys that the other side is known to have.
    """
    measure, paths = choose_metric(metric, lowercase, tokenise), as_list(references)
    files = {name_of_file(path): list(read_lines(path)) for path in paths}
    known = [
        key for n, lines in files.items() for key in Sentences.parse(n, lines, keyed).keys or ()
    ]
    said = _sentences(hypotheses, keyed, known)
    meant = _matched(files, said.keys, len(said.texts), "hypotheses", keyed)
    if keyed is None and said.keys is None and _start_with_keys(said.texts, meant):
        log.warning("every line's first word is scored; if those are keys, give --keyed")

    def statistics(texts: Sequence[str]) -> Floats:
        return np.array([measure.statistics([h], r)[0] for h, r in zip(texts, meant, strict=True)])

    rows = statistics(said.texts)
    score, description = (
        float(measure.score(rows.sum(0))),
        measure.describe(rows.sum(0), len(files)),
    )
    if baseline is None:
        return Evaluation(score, description)
    other = _sentences(baseline, keyed, said.keys or known)
    before = statistics(other.matched(said.keys, len(rows), "hypotheses"))
    p = paired_bootstrap(measure, rows, before)
    comparison = f"baseline {measure.score(before.sum(0)):.2f}, p = {p:.4f} (paired bootstrap)"
    return Evaluation(score, f"{description}\n{comparison}", p)


def _sentences(hypotheses: Hypotheses, keyed: bool | None, known: Collection[str]) -> Sentences:
    if isinstance(hypotheses, str | os.PathLike):
        return Sentences.read(hypotheses, keyed, known)
    given = list(hypotheses)
    results = [each for each in given if isinstance(each, Result)]
    if results:
        return Sentences("the hypotheses", [r.text for r in results], [r.key for r in results])
    return Sentences.parse("the hypotheses", list(map(str, given)), keyed, known)


def _start_with_keys(texts: Sequence[str], references: Sequence[Sequence[str]]) -> bool:
    firsts = {text.partition(" ")[0] for text in texts}
    return len(firsts) == len(texts) > 4 and firsts == {r[0].partition(" ")[0] for r in references}


def choose_metric(name: str, lowercase: bool, tokenise: str) -> Metric:
    if name == "bleu":
        return Bleu(lowercase, tokenise)
    if name != "wer":
        raise InputError(f"no metric is called {name!r}; choose bleu or wer")
    if tokenise != "none":
        raise InputError("--tokenise is for BLEU; WER takes the words as they are")
    return Wer(lowercase)


def references_of(paths: Paths, keys: Sequence[str], keyed: bool | None) -> list[Sequence[str]]:
    """Each lattice's references, one from each file."""
    files = {name_of_file(path): list(read_lines(path)) for path in as_list(paths)}
    return _matched(files, keys, len(keys), "lattices", keyed)


def _matched(
    files: Mapping[str, Sequence[str]],
    keys: Sequence[str] | None,
    count: int,
    things: str,
    keyed: bool | None,
) -> list[Sequence[str]]:
    parsed = [Sentences.parse(name, lines, keyed, keys or ()) for name, lines in files.items()]
    columns = [each.matched(keys, count, things) for each in parsed]
    if not columns or not count:
        raise InputError(f"there are no {things} with references")
    return list(zip(*columns, strict=True))
