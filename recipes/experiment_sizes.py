"""The thesis's table 4.1 and figures 4.3 to 4.5: what each encoding makes of the text."""

from collections import Counter
from collections.abc import Mapping

import fstlm
from fstlm.encoding.text_statistics import TextStatistics, unit_lengths
from recipes.plots import Point, plot
from recipes.running import Study, table

LONGEST = 20

# Units a word, and the share of the test set's distinct words covered.
THESIS = {
    "Unk": (1, 61.7),
    "Char": (726 / 115, 100),
    "BPE": (130 / 115, 100),
    "Huffman": (127 / 115, 90.7),
}


def sizes(study: Study, encodings: Mapping[str, fstlm.Encoding]) -> str:
    training = {
        name: TextStatistics.of(study.texts, encoding) for name, encoding in encodings.items()
    }
    merged = {name: _shares(unit_lengths(e)) for name, e in encodings.items() if e.kind == "bpe"}
    plot(study.work / "unit-lengths.png", merged, "Characters in a unit", "Units, %")
    for name, lengths in {"types": "by_type", "tokens": "by_token"}.items():
        curves = {n: _shares(getattr(training[n], lengths)) for n in ("Char", "BPE", "Huffman")}
        plot(study.work / f"lengths-{name}.png", curves, "Units in a word", f"Word {name}, %")

    rows = []
    for name, encoding in encodings.items():
        tokens, test = (
            training[name].tokens,
            TextStatistics.of(study.test.references, encoding).types,
        )
        ours = f"{tokens.units:,}", f"{tokens.units_per_word:.2f}", f"{1 - test.unknown_rate:.1%}"
        theirs = "{:.2f}; {:.1f}%".format(*THESIS[name]) if name in THESIS else ""
        rows.append([name, len(encoding.units), *ours, theirs])
    heads = ["Encoding", "Vocabulary", "Training tokens", "Units a word", "Test words covered"]
    return table([*heads, "The last two in the thesis"], rows)


def _shares(counts: Counter[int]) -> list[Point]:
    return [(n, 100 * counts[n] / counts.total(), "") for n in range(1, LONGEST + 1)]
