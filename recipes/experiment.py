"""The experiment of the thesis (Gao 2016): each encoding, on n-best lists and on lattices.

Usage: python -m recipes.experiment DATA [--quick]
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from sacrebleu import BLEU
from sacrebleu.metrics.bleu import BLEUScore
from sacrebleu.significance import PairedTest

import fstlm
from fstlm.files import read_lines
from recipes import experiment_sizes, experiment_speeds
from recipes.plots import Point, plot
from recipes.running import SEARCH_ERROR_MARGIN, Outcome, Study, table, write_lines
from recipes.thesis_decoder import decode_all

# The thesis had 115 million words, and kept 30,000 words or merges. These sizes are for 2 million.
ENCODINGS: dict[str, dict[str, Any]] = {
    "Unk": {"encoding": "unk", "size": 4000},
    "Char": {"encoding": "char"},
    "BPE": {"encoding": "bpe", "size": 4000},
    "Huffman": {"encoding": "huffman", "size": 100, "keep": 4000},
    "BPE_Unk": {"encoding": "bpe-unk", "size": 4000, "keep": 4000},
    "BPE-1000": {"encoding": "bpe", "size": 1000},
    "BPE-10000": {"encoding": "bpe", "size": 10_000},
}
MAIN_ENCODINGS = list(ENCODINGS)[:5]
LSTM: dict[str, Any] = {"cells": 256, "embedding": 128, "dropout": 0.1, "rate": 0.008, "epochs": 2}
QUICK_LSTM = LSTM | {"cells": 16, "embedding": 16, "steps": 4, "epochs": 1}
SEARCHES: dict[str, dict[str, Any]] = {
    "lattice": {"method": "online"},
    "100-best": {"method": "online", "nbest": 100},
    "1000-best": {"method": "online", "nbest": 1000},
}

# The thesis's decoder gets the lattice search's weights times the best of these scales.
DECODER_SCALES = (0.1, 0.3, 0.6, 1.0)
DECODER_DEV_LATTICES = 300

# BLEU in the thesis's tables 5.2, 5.3 and 5.5.
THESIS_BLEU = {
    "100-best": {"Unk": 21.95, "Char": 21.71, "BPE": 22.14, "Huffman": 21.84, "BPE_Unk": 21.94},
    "1000-best": {"Unk": 22.00, "Char": 21.79, "BPE": 22.11, "Huffman": 21.89, "BPE_Unk": 22.00},
    "thesis's decoder": {"Unk": 21.37, "Char": 20.71, "BPE": 21.17, "Huffman": 21.17},
}
THESIS_FIRST_PASS_BLEU = 20.63


class Experiment:
    """The experiment's stages. A `name` is a key of ENCODINGS, and a `search` one of SEARCHES."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.dev = study.read(study.dev)
        self.test = study.read(study.test)
        self.references = list(read_lines(study.test.references))
        self._models: dict[str, fstlm.Model] = {}

    def model(self, name: str) -> fstlm.Model:
        """Return an encoding's LSTM. All have the same network, text and number of epochs."""
        study = self.study
        folder = study.path(name)

        def train() -> None:
            encoding = fstlm.learn(study.texts, **ENCODINGS[name])
            settings = QUICK_LSTM if study.quick else LSTM
            fstlm.train(study.texts, encoding, folder, valid=study.dev.references, **settings)

        if name not in self._models:
            study.stage(f"train {name}", train)
            self._models[name] = fstlm.Model.load(folder)
        return self._models[name]

    def weights(self, name: str, search: str) -> dict[str, float]:
        """Return the weights for an encoding and a search, tuned on the development set."""

        def tune() -> dict[str, float]:
            start = {"words": -1.0} if search == "lattice" else self.weights(name, "lattice")
            rescorer = fstlm.Rescorer(self.model(name), start, **SEARCHES[search])
            return fstlm.tune(self.dev, self.study.dev.references, rescorer)

        return self.study.stage(f"tune {name} {search}", tune)

    def rescore(self, name: str, search: str, tuned_for: str = "", **overrides: Any) -> Outcome:
        """Rescore the test set, with the weights of the search `tuned_for` if that is given."""
        weights = self.weights(name, tuned_for or search)
        if weights == self.weights(name, search):
            tuned_for = ""  # so that the same run is not made twice

        def compute() -> Outcome:
            rescorer = fstlm.Rescorer(self.model(name), weights, **SEARCHES[search] | overrides)
            hypotheses = [result.best for result in rescorer.rescore(self.test) if result.best]
            return rescorer.report.summary() | {
                "texts": [hypothesis.text for hypothesis in hypotheses],
                "costs": [hypothesis.cost for hypothesis in hypotheses],
                "weights": weights,
            }

        return self.study.stage(" ".join([name, search, tuned_for, *overrides.values()]), compute)

    def run_thesis_decoder(self, name: str, scale: float | None = None) -> Outcome:
        """Decode the test set with the lattice search's weights times `scale`.

        By default the scale is the one with the best BLEU on the development set.
        """

        def decode(lattices: Sequence[fstlm.Lattice], scale: float) -> Outcome:
            tuned = self.weights(name, "lattice")
            weights = {score: scale * weight for score, weight in tuned.items()}
            return decode_all(lattices, self.model(name), weights, "beam") | {"weights": weights}

        def dev_bleu(scale: float) -> float:
            references = list(read_lines(self.study.dev.references))[:DECODER_DEV_LATTICES]
            texts = decode(self.dev[:DECODER_DEV_LATTICES], scale)["texts"]
            return _bleu().corpus_score(texts, [references]).score

        def best_scale() -> float:
            return max(DECODER_SCALES, key=dev_bleu)

        scale = scale or self.study.stage(f"tune {name} decoder", best_scale)
        return self.study.stage(f"{name} decoder {scale}", partial(decode, self.test, scale))

    @cached_property
    def first_pass(self) -> list[str]:
        """The test set's 1-best translations before rescoring."""
        paths = [lattice.best() for lattice in self.test]
        return [path.text for path in paths if path]

    def bleu_table(self) -> str:
        """Return the thesis's tables 5.2, 5.3 and 5.5. The first p is against the first pass."""
        outcomes: dict[tuple[str, str], Outcome] = {}
        for name in MAIN_ENCODINGS:
            outcomes["100-best", name] = self.rescore(name, "100-best")
            outcomes["1000-best", name] = self.rescore(name, "1000-best")
            outcomes["thesis's decoder", name] = self.run_thesis_decoder(name)
            outcomes["lattice, online", name] = self.rescore(name, "lattice")
            outcomes["lattice, FST", name] = self.rescore(name, "lattice", method="fst")
        p_values = self._p_values({str(key): outcome["texts"] for key, outcome in outcomes.items()})

        before = self._test_bleu(self.first_pass)
        rows = [["first pass", "", "", f"{before.score:.2f}", f"{before.bp:.3f}", "", "", "", ""]]
        for ((search, name), outcome), p_value in zip(outcomes.items(), p_values, strict=True):
            texts = outcome["texts"]
            after = self._test_bleu(texts)
            thesis_gain = p_of_bpe = ""
            if name in THESIS_BLEU.get(search, {}):
                thesis_gain = f"{THESIS_BLEU[search][name] - THESIS_FIRST_PASS_BLEU:+.2f}"
            if name != "BPE":
                bpe_texts = outcomes[search, "BPE"]["texts"]
                comparison = fstlm.evaluate(bpe_texts, self.study.test.references, baseline=texts)
                p_of_bpe = f"{comparison.p:.3f}"
            lm_weight = f"{outcome['weights']['nlm']:.2f}"
            bleu = f"{after.score:.2f}", f"{after.bp:.3f}", f"{p_value:.3f}"
            gain = f"{after.score - before.score:+.2f}"
            rows.append([search, name, lm_weight, *bleu, gain, thesis_gain, p_of_bpe])
        headers = ["Search", "Encoding", "LM weight", "BLEU", "Brevity penalty", "p", "Gain"]
        return table([*headers, "Gain in the thesis", "p that BPE is no better"], rows)

    def search_error_table(self) -> str:
        """Compare the searches, all with the lattice search's weights so that costs compare."""
        rows = []
        for name in MAIN_ENCODINGS:
            outcomes = {
                "lattice": self.rescore(name, "lattice"),
                "1000-best": self.rescore(name, "1000-best", tuned_for="lattice"),
                "thesis's decoder": self.run_thesis_decoder(name, scale=1.0),
            }
            best_costs = np.min([outcome["costs"] for outcome in outcomes.values()], axis=0)
            for search, outcome in outcomes.items():
                mean_cost = np.mean(outcome["costs"])
                errors = np.mean(outcome["costs"] > best_costs + SEARCH_ERROR_MARGIN)
                time = outcome["cpu_seconds"] / outcomes["lattice"]["cpu_seconds"]
                rows.append([name, search, f"{mean_cost:.3f}", f"{errors:.1%}", f"{time:.2f}"])
        return table(["Encoding", "Search", "Mean cost", "Search errors", "CPU time"], rows)

    def plot_merges(self) -> None:
        """Plot BLEU against BPE merges, as the thesis's figure 5.2. Characters have no merges."""

        def point(name: str, search: str) -> Point:
            merges = ENCODINGS[name].get("size", 0)
            return merges, self._test_bleu(self.rescore(name, search)["texts"]).score, ""

        names = ["Char", "BPE-1000", "BPE", "BPE-10000"]
        curves = {
            search: [point(name, search) for name in names] for search in ("100-best", "lattice")
        }
        plot(self.study.work / "merges.png", curves, "BPE merges", "BLEU")

    def _test_bleu(self, texts: Sequence[str]) -> BLEUScore:
        return _bleu().corpus_score(texts, [self.references])

    def _p_values(self, systems: dict[str, Sequence[str]]) -> list[float]:
        """Return each system's p against the first pass, by sacreBLEU's paired bootstrap."""
        with_baseline = [("", self.first_pass), *systems.items()]
        test = PairedTest(with_baseline, {"BLEU": _bleu()}, [self.references], test_type="bs")
        results: dict[str, Any] = test()[1]
        return [
            1 if texts == self.first_pass else result.p_value  # sacreBLEU gives a copy nearly 0
            for texts, result in zip(systems.values(), results["BLEU"][1:], strict=True)
        ]


def _bleu() -> BLEU:
    return BLEU(tokenize="none", force=True)


def main(study: Study) -> str:
    """Run the experiment, write experiment.md and the plots, and return the tables."""
    experiment = Experiment(study)
    encodings = {name: experiment.model(name).encoding for name in ENCODINGS}
    model = experiment.model("BPE")
    weights = experiment.weights("BPE", "lattice")
    tables = [
        experiment_sizes.size_table(study, encodings),
        experiment.bleu_table(),
        experiment.search_error_table(),
        experiment_speeds.fst_and_online_table(study, model, weights),
        experiment_speeds.thesis_preset_table(study, study.path("BPE")),
    ]
    experiment.plot_merges()
    experiment_speeds.plot_batch_sizes(study, model)
    return write_lines(study.work / "experiment.md", tables).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("experiment")))
