"""The study of the thesis (Gao 2016): each encoding, on n-best lists and on lattices.

Usage: python -m recipes.experiment DATA [--quick]
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from sacrebleu import BLEU
from sacrebleu.significance import PairedTest

import fstlm
from fstlm.files import read_lines
from recipes import experiment_sizes, experiment_speeds
from recipes.plots import plot
from recipes.running import SEARCH_ERROR, Study, saved, table
from recipes.thesis_decoder import decode_all

Outcome = dict[str, Any]

# The thesis had 115 million words, and kept 30,000 words or merges. These are for 2 million.
ENCODINGS: dict[str, dict[str, Any]] = {
    "Unk": {"encoding": "unk", "size": 4000},
    "Char": {"encoding": "char"},
    "BPE": {"encoding": "bpe", "size": 4000},
    "Huffman": {"encoding": "huffman", "size": 100, "keep": 4000},
    "BPE_Unk": {"encoding": "bpe-unk", "size": 4000, "keep": 4000},
    "BPE-1000": {"encoding": "bpe", "size": 1000},
    "BPE-10000": {"encoding": "bpe", "size": 10_000},
}
MAIN = list(ENCODINGS)[:5]
LSTM: dict[str, Any] = {"cells": 256, "embedding": 128, "dropout": 0.1, "rate": 0.008, "epochs": 2}
QUICK_LSTM = LSTM | {"cells": 16, "embedding": 16, "steps": 4, "epochs": 1}
SEARCHES: dict[str, dict[str, Any]] = {
    "lattice": {"method": "online"},
    "100-best": {"method": "online", "nbest": 100},
    "1000-best": {"method": "online", "nbest": 1000},
}
DECODER_SHARES, DECODER_DEV = (0.1, 0.3, 0.6, 1.0), 300

# BLEU in the thesis's tables 5.2, 5.3 and 5.5, where the first pass had 20.63.
THESIS = {
    "100-best": {"Unk": 21.95, "Char": 21.71, "BPE": 22.14, "Huffman": 21.84, "BPE_Unk": 21.94},
    "1000-best": {"Unk": 22.00, "Char": 21.79, "BPE": 22.11, "Huffman": 21.89, "BPE_Unk": 22.00},
    "thesis's decoder": {"Unk": 21.37, "Char": 20.71, "BPE": 21.17, "Huffman": 21.17},
}
THESIS_FIRST_PASS = 20.63


class Experiment:
    def __init__(self, study: Study) -> None:
        self.study, self._models = study, dict[str, fstlm.Model]()
        self.dev, self.test = study.read(study.dev), study.read(study.test)
        self.references = list(read_lines(study.test.references))

    def model(self, name: str) -> fstlm.Model:
        """Every encoding gets the same network, text and number of epochs."""
        study, folder = self.study, self.study.path(name)

        def train() -> None:
            encoding = fstlm.learn(study.texts, **ENCODINGS[name])
            settings = QUICK_LSTM if study.quick else LSTM
            fstlm.train(study.texts, encoding, folder, valid=study.dev.references, **settings)

        if name not in self._models:
            study.stage(f"train {name}", train)
            self._models[name] = fstlm.Model.load(folder)
        return self._models[name]

    def weights(self, name: str, search: str) -> dict[str, float]:
        def tune() -> dict[str, float]:
            start = self.weights(name, "lattice") if search != "lattice" else {"words": -1.0}
            rescorer = fstlm.Rescorer(self.model(name), start, **SEARCHES[search])
            return fstlm.tune(self.dev, self.study.dev.references, rescorer)

        return self.study.stage(f"tune {name} {search}", tune)

    def rescored(self, name: str, search: str, tuned_for: str = "", **changes: Any) -> Outcome:
        def rescore() -> Outcome:
            rescorer = fstlm.Rescorer(self.model(name), weights, **SEARCHES[search] | changes)
            best = [result.best for result in rescorer.rescore(self.test)]
            answers = {"texts": [h.text for h in best if h], "costs": [h.cost for h in best if h]}
            return rescorer.report.summary() | answers | {"weights": weights}

        weights = self.weights(name, tuned_for or search)
        tuned_for *= weights != self.weights(name, search)  # or it is the same run
        return self.study.stage(" ".join([name, search, tuned_for, *changes.values()]), rescore)

    def decoded(self, name: str, share: float | None = None) -> Outcome:
        """By the thesis's decoder, with a share of the lattice's weights: by default its best."""

        def decode(lattices: Sequence[fstlm.Lattice], share: float) -> Outcome:
            weights = {n: share * weight for n, weight in self.weights(name, "lattice").items()}
            return decode_all(lattices, self.model(name), weights, "beam") | {"weights": weights}

        def dev_bleu(share: float) -> float:
            references = list(read_lines(self.study.dev.references))[:DECODER_DEV]
            texts = decode(self.dev[:DECODER_DEV], share)["texts"]
            return _bleu().corpus_score(texts, [references]).score

        share = share or self.study.stage(
            f"tune {name} decoder", lambda: max(DECODER_SHARES, key=dev_bleu)
        )
        return self.study.stage(f"{name} decoder {share}", partial(decode, self.test, share))

    @cached_property
    def first_pass(self) -> list[str]:
        return [best.text for lattice in self.test if (best := lattice.best())]

    def scores(self) -> str:
        """Tables 5.2, 5.3 and 5.5. The first p is against the first pass."""
        outcomes: dict[tuple[str, str], Outcome] = {}
        for name in MAIN:
            outcomes |= {(s, name): self.rescored(name, s) for s in ("100-best", "1000-best")}
            outcomes["thesis's decoder", name] = self.decoded(name)
            outcomes["lattice, online", name] = self.rescored(name, "lattice")
            outcomes["lattice, FST", name] = self.rescored(name, "lattice", method="fst")
        systems = [("", self.first_pass), *((str(key), o["texts"]) for key, o in outcomes.items())]
        paired = PairedTest(systems, {"BLEU": _bleu()}, [self.references], test_type="bs")
        tests: dict[str, Any] = paired()[1]
        first = _bleu().corpus_score(self.first_pass, [self.references])
        rows = [["first pass", "", "", f"{first.score:.2f}", f"{first.bp:.3f}", "", "", "", ""]]
        for ((search, name), outcome), test in zip(
            outcomes.items(), tests["BLEU"][1:], strict=True
        ):
            bleu, theirs = (
                _bleu().corpus_score(outcome["texts"], [self.references]),
                THESIS.get(search, {}),
            )
            p = 1 if outcome["texts"] == self.first_pass else test.p_value  # sacreBLEU has near 0
            bpe = outcomes[search, "BPE"]["texts"]
            lead = fstlm.evaluate(bpe, self.study.test.references, baseline=outcome["texts"])
            rows.append(
                [
                    *(search, name, f"{outcome['weights']['nlm']:.2f}", f"{bleu.score:.2f}"),
                    *(f"{bleu.bp:.3f}", f"{p:.3f}", f"{bleu.score - first.score:+.2f}"),
                    f"{theirs[name] - THESIS_FIRST_PASS:+.2f}" if name in theirs else "",
                    "" if name == "BPE" else f"{lead.p:.3f}",
                ]
            )
        heads = ["Search", "Encoding", "LM weight", "BLEU", "Brevity penalty", "p", "Gain"]
        return table([*heads, "Gain in the thesis", "p that BPE is no better"], rows)

    def search_errors(self) -> str:
        """All under the lattice's weights, so that their costs can be compared."""
        rows = []
        for name in MAIN:
            outcomes = {
                "lattice": self.rescored(name, "lattice"),
                "1000-best": self.rescored(name, "1000-best", "lattice"),
                "thesis's decoder": self.decoded(name, 1.0),
            }
            best = np.min([outcome["costs"] for outcome in outcomes.values()], axis=0)
            for search, outcome in outcomes.items():
                errors, costs = np.mean(outcome["costs"] > best + SEARCH_ERROR), outcome["costs"]
                time = outcome["cpu_seconds"] / outcomes["lattice"]["cpu_seconds"]
                rows.append([name, search, f"{np.mean(costs):.3f}", f"{errors:.1%}", f"{time:.2f}"])
        return table(["Encoding", "Search", "Mean cost", "Search errors", "CPU time"], rows)

    def plot_merges(self) -> None:
        """Figure 5.2. Characters are BPE with no merges."""

        def point(name: str, search: str) -> tuple[float, float, str]:
            bleu = _bleu().corpus_score(self.rescored(name, search)["texts"], [self.references])
            return ENCODINGS[name].get("size", 0), bleu.score, ""

        names = ["Char", "BPE-1000", "BPE", "BPE-10000"]
        curves = {search: [point(n, search) for n in names] for search in ("100-best", "lattice")}
        plot(self.study.work / "merges.png", curves, "BPE merges", "BLEU")


def _bleu() -> BLEU:
    return BLEU(tokenize="none", force=True)


def main(study: Study) -> str:
    experiment = Experiment(study)
    encodings = {name: experiment.model(name).encoding for name in ENCODINGS}
    model, weights = experiment.model("BPE"), experiment.weights("BPE", "lattice")
    tables = [
        experiment_sizes.sizes(study, encodings),
        experiment.scores(),
        experiment.search_errors(),
        experiment_speeds.two_ways_in(study, model, weights),
        experiment_speeds.thesis_preset(study, study.path("BPE")),
    ]
    experiment.plot_merges()
    experiment_speeds.plot_batches(study, model)
    return saved(study.work / "experiment.md", tables).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("experiment")))
