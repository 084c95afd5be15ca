"""Scoring hypotheses against references."""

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

MIN_LINES_TO_SUSPECT_KEYS = 5


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. Printing it shows its `description`.

    Attributes:
        score: BLEU or WER, in percent.
        description: the score with its components and settings, and any baseline's score.
        p: the p-value against the baseline, which is the fraction of resampled test sets on which
            the hypotheses are no better. None if there is no baseline.
    """

    score: float
    description: str
    p: float | None = None

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class References:
    """The references of a test set, with the metric that scores hypotheses against them.

    Attributes:
        name: the metric's name, for display.
        metric: the metric.
        references: for each sentence, one reference from each file.
    """

    name: str
    metric: Metric
    references: Sequence[Sequence[str]]

    @classmethod
    def read(
        cls,
        keys: Sequence[str],
        shard: slice,
        references: Paths,
        metric: str,
        lowercase: bool,
        tokenise: str,
        keyed: bool | None,
    ) -> "References":
        """Read the references of the lattices with these keys, and keep those in `shard`.

        The other arguments are those of `evaluate`.
        """
        chosen_metric = choose_metric(metric, lowercase, tokenise)
        all_references = read_references(references, keys, keyed)
        return cls(metric.upper(), chosen_metric, all_references[shard])

    def statistics(self, hypotheses: Sequence[str]) -> Floats:
        """Return the metric's [sentences, statistics], given one hypothesis for each sentence."""
        rows = [
            self.metric.statistics([hypothesis], references)
            for hypothesis, references in zip(hypotheses, self.references, strict=True)
        ]
        return np.concatenate(rows)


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
    """Compute the BLEU or WER of hypotheses, and optionally test them against a baseline.

    Hypotheses and references are matched by key if both have keys, and otherwise line by line. A
    file may be plain text, keyed as in Kaldi (`key words`), or sclite's trn (`words (key)`).

    Args:
        hypotheses: sentences as strings, `Result` objects, or the path of a file of sentences.
        references: the path of a file of references, or several paths for multiple references.
        metric: `bleu` or `wer`.
        baseline: another system's hypotheses, to compare with by paired bootstrap resampling.
        lowercase: whether to ignore case.
        tokenise: for BLEU, the sacreBLEU tokeniser: `none`, `13a`, `intl`, `char` or `zh`.
        keyed: whether lines that are not trn start with a key. By default, first words are taken
            for keys only if the other side is known to have those keys. False takes every line as
            it is, even one that looks like trn.

    Returns:
        An object with the `score` in percent and, given a baseline, the p-value `p`. Printing it
        shows the score with its components and settings.

    Raises:
        InputError: if a file cannot be read, the hypotheses and references do not match up, or the
            metric or tokeniser is unknown.
    """
    chosen_metric = choose_metric(metric, lowercase, tokenise)
    reference_files = _read_files(references)
    reference_keys: list[str] = []
    for name, lines in reference_files.items():
        reference_keys += Sentences.parse(name, lines, keyed).keys or ()
    system = _load_hypotheses(hypotheses, keyed, reference_keys)
    count = len(system.texts)
    sentence_references = _match_references(
        reference_files, system.keys, count, "hypotheses", keyed
    )
    if keyed is None and system.keys is None and _look_keyed(system.texts, sentence_references):
        log.warning("every line's first word is scored; if those are keys, give --keyed")

    test_set = References(metric.upper(), chosen_metric, sentence_references)
    statistics = test_set.statistics(system.texts)
    totals = statistics.sum(axis=0)
    score = float(chosen_metric.score(totals))
    description = chosen_metric.describe(totals, len(reference_files))
    if baseline is None:
        return Evaluation(score, description)

    baseline_system = _load_hypotheses(baseline, keyed, system.keys or reference_keys)
    baseline_texts = baseline_system.match_to(system.keys, count, "hypotheses")
    baseline_statistics = test_set.statistics(baseline_texts)
    baseline_score = chosen_metric.score(baseline_statistics.sum(axis=0))
    p_value = paired_bootstrap(chosen_metric, statistics, baseline_statistics)
    comparison = f"baseline {baseline_score:.2f}, p = {p_value:.4f} (paired bootstrap)"
    return Evaluation(score, f"{description}\n{comparison}", p_value)


def choose_metric(name: str, lowercase: bool, tokenise: str) -> Metric:
    """Return the metric called `bleu` or `wer`, with these settings."""
    if name == "bleu":
        return Bleu(lowercase, tokenise)
    if name != "wer":
        raise InputError(f"no metric is called {name!r}; choose bleu or wer")
    if tokenise != "none":
        raise InputError("--tokenise is for BLEU; WER takes the words as they are")
    return Wer(lowercase)


def read_references(paths: Paths, keys: Sequence[str], keyed: bool | None) -> list[Sequence[str]]:
    """Read reference files. Return, for each lattice key, one reference from each file."""
    return _match_references(_read_files(paths), keys, len(keys), "lattices", keyed)


def _read_files(paths: Paths) -> dict[str, list[str]]:
    """Return the lines of each file, by the file's name."""
    return {name_of_file(path): list(read_lines(path)) for path in as_list(paths)}


def _load_hypotheses(
    hypotheses: Hypotheses, keyed: bool | None, known_keys: Collection[str]
) -> Sentences:
    """Turn a path, strings or `Result` objects into sentences, with their keys if they have any."""
    if isinstance(hypotheses, str | os.PathLike):
        return Sentences.read(hypotheses, keyed, known_keys)
    items = list(hypotheses)
    results = [item for item in items if isinstance(item, Result)]
    if results:
        texts = [result.text for result in results]
        keys = [result.key for result in results]
        return Sentences("the hypotheses", texts, keys)
    return Sentences.parse("the hypotheses", [str(item) for item in items], keyed, known_keys)


def _look_keyed(hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> bool:
    """Return whether first words look like keys: all distinct, and the same set on both sides."""
    first_words = {hypothesis.partition(" ")[0] for hypothesis in hypotheses}
    if len(hypotheses) < MIN_LINES_TO_SUSPECT_KEYS or len(first_words) < len(hypotheses):
        return False
    return first_words == {alternatives[0].partition(" ")[0] for alternatives in references}


def _match_references(
    files: Mapping[str, Sequence[str]],
    keys: Sequence[str] | None,
    count: int,
    noun: str,
    keyed: bool | None,
) -> list[Sequence[str]]:
    """Return, for each of `count` hypotheses or lattices, one reference from each file.

    Args:
        files: the lines of each reference file, by the file's name.
        keys: the keys of the hypotheses or lattices, if they have any.
        count: how many of them there are.
        noun: what messages call them, in the plural.
        keyed: as for `evaluate`.
    """
    parsed = [Sentences.parse(name, lines, keyed, keys or ()) for name, lines in files.items()]
    references_by_file = [sentences.match_to(keys, count, noun) for sentences in parsed]
    if not references_by_file or not count:
        raise InputError(f"there are no {noun} with references")
    return list(zip(*references_by_file, strict=True))
