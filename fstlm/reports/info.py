"""What `fstlm info` says about lattices, encodings and models."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from fstlm.encoding.encoded_lattice import Dictionary
from fstlm.encoding.encoding import Encoding, EncodingStats
from fstlm.encoding.text_statistics import TextStatistics, unit_lengths
from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.files import PathLike
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.paths import best_path, count_paths
from fstlm.pipeline.checks import check_has_words
from fstlm.scorers.loading import load_scorer
from fstlm.scorers.model import Model
from fstlm.scorers.trained import LOG_NORMALISER

Facts = dict[str, str]
MODEL_NAMES = {
    "lstm": "LSTM",
    "translation": "translation by attention",
    "speech": "Listen, Attend and Spell",
}


def encoding_of(model: str) -> AnyEncoding:
    if Path(model, "encoding.json").is_file():  # so there is no network to load
        return Encoding.load(model)
    return load_scorer(model).encoding


def describe_lattices(lattices: Iterable[Lattice], encoding: AnyEncoding | None = None) -> Facts:
    """States and arcs are counted as OpenFst would, once those on no path are gone.

    Density is the number of arcs with a word, for each word of the best paths.
    """
    sizes: list[tuple[int, int, float]] = []
    words: set[str] = set()
    weights: dict[str, float] = {}
    fingerprints: set[str] = set()
    count = cyclic = timed = word_arcs = best_words = 0
    fit, dictionary = EncodingStats(), encoding and Dictionary(encoding)
    for lattice in lattices:
        count += 1
        if not lattice.arcs:
            continue
        paths = count_paths(lattice.source, lattice.target, lattice.states)[-1]
        arcs = np.count_nonzero(lattice.target != lattice.end)
        sizes.append((lattice.end, int(arcs), paths if lattice.acyclic else math.inf))
        cyclic += not lattice.acyclic
        timed += lattice.times is not None
        if lattice.acyclic:
            word_arcs += int(lattice.has_word.sum())
            best_words += int(lattice.has_word[best_path(lattice)].sum())
        if dictionary:
            fit += dictionary.spell(check_has_words(lattice)).fit(lattice)
        words.update(lattice.vocabulary[0][1:])
        weights = lattice.weights() | weights
        if lattice.tape and lattice.tape.fingerprint:
            fingerprints.add(lattice.tape.fingerprint)

    facts = {
        "lattices": str(count),
        "with no path": str(count - len(sizes)),
        "with a cycle": str(cyclic),
        "with times": str(timed),
    }
    if sizes:
        states, arc_counts, path_counts = np.array(sizes).T
        for name, column in {"states": states, "arcs": arc_counts}.items():
            facts[name] = (
                f"{column.sum():.0f} (median {np.median(column):.0f}, most {column.max():.0f})"
            )
        facts["paths"] = f"median {np.median(path_counts):.6g}, most {path_counts.max():.6g}"
        facts["density"] = f"{word_arcs / max(best_words, 1):.2f}"
        facts["distinct words"] = str(len(words))
        facts["weights"] = ", ".join(f"{name}={weight:g}" for name, weight in weights.items())
    if fingerprints:
        facts["units of encoding"] = ", ".join(sorted(fingerprints))
    return facts | describe_fit(fit) if encoding else facts


def describe_encoding(encoding: Encoding) -> Facts:
    return {
        "encoding": encoding.kind,
        "normalisation": encoding.normaliser.name,
        "units": str(len(encoding.units)),
        "fingerprint": encoding.fingerprint,
        "learned from": f"{encoding.fit.words} words",
        **describe_fit(encoding.fit),
        "units, by characters": _histogram(unit_lengths(encoding)),
    }


def describe_text(text: PathLike, encoding: AnyEncoding) -> Facts:
    """What the encoding makes of a text."""
    census, facts = TextStatistics.of(text, encoding), {}
    counts = {
        "words": (census.tokens, census.by_token),
        "distinct words": (census.types, census.by_type),
    }
    for name, (fit, lengths) in counts.items():
        facts[f"text: {name}"] = (
            f"{fit.words}, in {fit.units} units; {1 - fit.unknown_rate:.2%} covered"
        )
        facts[f"text: {name}, by units"] = _histogram(lengths)
    return facts


def _histogram(counts: Mapping[int, int]) -> str:
    return " ".join(f"{length}:{count}" for length, count in sorted(counts.items()))


def describe_fit(fit: EncodingStats) -> Facts:
    return {
        "units per word": f"{fit.units_per_word:.3f}",
        "unknown rate": f"{fit.unknown_rate:.2%}",
    }


def describe_model(model: Model) -> Facts:
    shape, kind = model.shape, MODEL_NAMES[model.shape.kind]
    facts = {
        "model": f"{kind}, {shape.layers} × {shape.cells} cells{', backward' * model.backward}",
        "embedding": f"{shape.embedding} wide{', tied' * shape.tied}",
        "parameters": str(sum(array.size for array in model.parameters.values())),
    }
    for number, epoch in enumerate(model.training.get("perplexities", ()), 1):
        shown = ", ".join(f"{name} {value:.2f}" for name, value in epoch.items())
        facts[f"epoch {number}"] = f"perplexity per word: {shown}"
    facts["objective"] = model.training.get("objective", "softmax")
    for name, label in {LOG_NORMALISER: "ln Z", "controller": "deep fusion's g"}.items():
        if spread := model.training.get(name):
            facts[label] = ", ".join(f"{what} {value:.3f}" for what, value in spread.items())
    if model.source:
        facts["source"] = str(model.source)
    return facts | describe_encoding(model.encoding)
