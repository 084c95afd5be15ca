"""The descriptions of lattices, encodings and models that `fstlm info` prints."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from statistics import median

import numpy as np

from fstlm.encoding.encoded_lattice import Dictionary
from fstlm.encoding.encoding import Encoding, EncodingStats
from fstlm.encoding.text_statistics import TextStatistics, unit_lengths
from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.files import PathLike
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.paths import MAX_PATH_COUNT, best_path, count_paths
from fstlm.lattice.posteriors import log_path_count
from fstlm.pipeline.checks import check_has_symbols
from fstlm.scorers.loading import load_scorer
from fstlm.scorers.model import Model
from fstlm.scorers.trained import LOG_NORMALISER

Description = dict[str, str]  # each line's label and value, in the order in which they are printed

ARCHITECTURE_NAMES = {
    "lstm": "LSTM",
    "translation": "translation by attention",
    "speech": "Listen, Attend and Spell",
}
# The labels of the statistics that training may store in a model, by their keys there.
TRAINING_STATISTICS = {LOG_NORMALISER: "ln Z", "controller": "deep fusion's g"}


def encoding_of(model: str) -> AnyEncoding:
    """Return a model's encoding, without loading its network if the encoding is stored apart."""
    if Path(model, "encoding.json").is_file():
        return Encoding.load(model)
    return load_scorer(model).encoding


def describe_lattices(
    lattices: Iterable[Lattice], encoding: AnyEncoding | None = None
) -> Description:
    """Describe lattices: their number, sizes and weights, and how an encoding spells their words.

    States and arcs are counted as OpenFst would count them after `fstconnect`. Density is the
    number of arcs with a word, divided by the number of words on the best paths.
    """
    totals = _LatticeTotals()
    stats = EncodingStats()
    dictionary = Dictionary(encoding) if encoding else None
    for lattice in lattices:
        totals.add(lattice)
        if dictionary and lattice.arcs:
            stats += dictionary.spell(check_has_symbols(lattice)).count_units(lattice)
    description = totals.describe()
    if encoding:
        description |= _describe_encoding_stats(stats)
    return description


@dataclass
class _LatticeTotals:
    """Statistics that are gathered in one pass over lattices.

    Only `lattices` counts those with no path. The two counts for the density leave out lattices
    with a cycle too.
    """

    lattices: int = 0
    with_cycle: int = 0
    with_times: int = 0
    word_arcs: int = 0
    best_path_words: int = 0
    sizes: list[tuple[int, int]] = field(default_factory=list)  # states and arcs
    path_counts: list[Decimal] = field(default_factory=list)
    words: set[str] = field(default_factory=set)
    weights: dict[str, float] = field(default_factory=dict)
    fingerprints: set[str] = field(default_factory=set)

    def add(self, lattice: Lattice) -> None:
        """Add one lattice to the totals."""
        self.lattices += 1
        if not lattice.arcs:
            return
        if lattice.acyclic:
            self.path_counts.append(_count_paths(lattice))
            self.word_arcs += int(lattice.has_word.sum())
            self.best_path_words += int(lattice.has_word[best_path(lattice)].sum())
        else:
            self.path_counts.append(Decimal(math.inf))
            self.with_cycle += 1
        # The last state and the arcs into it stand for final weights, so they are not counted.
        state_count = lattice.end
        arc_count = int(np.count_nonzero(lattice.target != lattice.end))
        self.sizes.append((state_count, arc_count))
        if lattice.times is not None:
            self.with_times += 1
        self.words.update(lattice.vocabulary[0][1:])
        self.weights = lattice.weights() | self.weights  # the first weight of each name is shown
        if lattice.tape and lattice.tape.fingerprint:
            self.fingerprints.add(lattice.tape.fingerprint)

    def describe(self) -> Description:
        """Return the totals as lines for `fstlm info`."""
        description = {
            "lattices": str(self.lattices),
            "with no path": str(self.lattices - len(self.sizes)),
            "with a cycle": str(self.with_cycle),
            "with times": str(self.with_times),
        }
        if self.sizes:
            states, arcs = np.array(self.sizes).T
            for label, counts in {"states": states, "arcs": arcs}.items():
                description[label] = (
                    f"{counts.sum():.0f} (median {np.median(counts):.0f}, most {counts.max():.0f})"
                )
            median_paths = _format_count(median(self.path_counts))
            most_paths = _format_count(max(self.path_counts))
            description["paths"] = f"median {median_paths}, most {most_paths}"
            description["density"] = f"{self.word_arcs / max(self.best_path_words, 1):.2f}"
            description["distinct words"] = str(len(self.words))
            description["weights"] = ", ".join(
                f"{name}={weight:g}" for name, weight in self.weights.items()
            )
        if self.fingerprints:
            description["units of encoding"] = ", ".join(sorted(self.fingerprints))
        return description


def _count_paths(lattice: Lattice) -> Decimal:
    """Return the number of paths of an acyclic lattice, which may be far beyond a float's range."""
    count = count_paths(lattice.source, lattice.target, lattice.states)[-1]
    return Decimal(count) if count < MAX_PATH_COUNT else Decimal(log_path_count(lattice)).exp()


def _format_count(count: Decimal) -> str:
    is_huge = count.is_finite() and count >= MAX_PATH_COUNT
    return f"{count:.3g}" if is_huge else f"{float(count):.6g}"


def describe_encoding(encoding: Encoding) -> Description:
    """Describe an encoding: its kind, its units, and how it spells its training text."""
    return {
        "encoding": encoding.kind,
        "normalisation": encoding.normaliser.name,
        "units": str(len(encoding.units)),
        "fingerprint": encoding.fingerprint,
        "learned from": f"{encoding.fit.words} words",
        **_describe_encoding_stats(encoding.fit),
        "units, by characters": _format_histogram(unit_lengths(encoding)),
    }


def describe_text(text: PathLike, encoding: AnyEncoding) -> Description:
    """Describe how an encoding spells a text's tokens and types: units, coverage and lengths."""
    statistics = TextStatistics.of(text, encoding)
    sections = [
        ("words", statistics.tokens, statistics.by_token),
        ("distinct words", statistics.types, statistics.by_type),
    ]
    description = {}
    for label, stats, length_counts in sections:
        coverage = 1 - stats.unknown_rate
        description[f"text: {label}"] = (
            f"{stats.words}, in {stats.units} units; {coverage:.2%} covered"
        )
        description[f"text: {label}, by units"] = _format_histogram(length_counts)
    return description


def describe_model(model: Model) -> Description:
    """Describe a model: its architecture, its training and its encoding."""
    shape = model.shape
    architecture = f"{ARCHITECTURE_NAMES[shape.kind]}, {shape.layers} × {shape.cells} cells"
    if model.backward:
        architecture += ", backward"
    embedding = f"{shape.embedding} wide"
    if shape.tied:
        embedding += ", tied"
    description = {
        "model": architecture,
        "embedding": embedding,
        "parameters": str(sum(array.size for array in model.parameters.values())),
    }
    for epoch, perplexities in enumerate(model.training.get("perplexities", ()), 1):
        values = ", ".join(f"{name} {value:.2f}" for name, value in perplexities.items())
        description[f"epoch {epoch}"] = f"perplexity per word: {values}"
    description["objective"] = model.training.get("objective", "softmax")
    for key, label in TRAINING_STATISTICS.items():
        statistic = model.training.get(key)
        if statistic:
            description[label] = ", ".join(
                f"{name} {value:.3f}" for name, value in statistic.items()
            )
    if model.source:
        description["source"] = str(model.source)
    return description | describe_encoding(model.encoding)


def _describe_encoding_stats(stats: EncodingStats) -> Description:
    return {
        "units per word": f"{stats.units_per_word:.3f}",
        "unknown rate": f"{stats.unknown_rate:.2%}",
    }


def _format_histogram(count_by_length: Mapping[int, int]) -> str:
    return " ".join(f"{length}:{count}" for length, count in sorted(count_by_length.items()))
