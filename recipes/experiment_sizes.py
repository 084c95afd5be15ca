"""The thesis's table 4.1 and figures 4.3 to 4.5: each encoding's vocabulary and word lengths."""

from collections import Counter
from collections.abc import Mapping

import fstlm
from fstlm.encoding.text_statistics import TextStatistics, unit_lengths
from recipes.plots import Point, plot
from recipes.running import Study, table

MAX_PLOTTED_LENGTH = 20

# Units per word, and the percentage of the test set's distinct words that are covered.
THESIS_FIGURES = {
    "Unk": (1, 61.7),
    "Char": (726 / 115, 100),
    "BPE": (130 / 115, 100),
    "Huffman": (127 / 115, 90.7),
}


def size_table(study: Study, encodings: Mapping[str, fstlm.Encoding]) -> str:
    """Return table 4.1 for these encodings, and draw the figures in the work folder."""
    training = {
        name: TextStatistics.of(study.texts, encoding) for name, encoding in encodings.items()
    }
    _plot_unit_lengths(study, encodings)
    _plot_word_lengths(study, training)

    rows = []
    for name, encoding in encodings.items():
        tokens = training[name].tokens
        coverage = 1 - TextStatistics.of(study.test.references, encoding).types.unknown_rate
        ours = f"{tokens.units:,}", f"{tokens.units_per_word:.2f}", f"{coverage:.1%}"
        theirs = "{:.2f}; {:.1f}%".format(*THESIS_FIGURES[name]) if name in THESIS_FIGURES else ""
        rows.append([name, len(encoding.units), *ours, theirs])
    headers = ["Encoding", "Vocabulary", "Training tokens", "Units a word", "Test words covered"]
    return table([*headers, "The last two in the thesis"], rows)


def _plot_unit_lengths(study: Study, encodings: Mapping[str, fstlm.Encoding]) -> None:
    """Plot how many characters the units of each BPE encoding have."""
    curves = {
        name: _percentages(unit_lengths(encoding))
        for name, encoding in encodings.items()
        if encoding.kind == "bpe"
    }
    plot(study.work / "unit-lengths.png", curves, "Characters in a unit", "Units, %")


def _plot_word_lengths(study: Study, training: Mapping[str, TextStatistics]) -> None:
    """Plot how many units the training text's words have, by type and by token."""
    names = "Char", "BPE", "Huffman"
    by_type = {name: _percentages(training[name].by_type) for name in names}
    by_token = {name: _percentages(training[name].by_token) for name in names}
    plot(study.work / "lengths-types.png", by_type, "Units in a word", "Word types, %")
    plot(study.work / "lengths-tokens.png", by_token, "Units in a word", "Word tokens, %")


def _percentages(counts: Counter[int]) -> list[Point]:
    lengths = range(1, MAX_PLOTTED_LENGTH + 1)
    return [(length, 100 * counts[length] / counts.total(), "") for length in lengths]
