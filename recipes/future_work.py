"""The methods that the thesis describes and never ran: further encodings, and sampled training.

Usage: python -m recipes.future_work DATA [--quick]
"""

import time
from typing import Any

import fstlm
from fstlm.encoding.text_statistics import TextStatistics
from fstlm.scorers.trained import LOG_NORMALISER
from fstlm.training.settings import CHOICES, SELF_NORMALISING
from recipes.experiment import LSTM, QUICK_LSTM
from recipes.running import Outcome, Study, table

# Each has about 4,100 units. The last two cluster the word vectors of the first one's model.
CODE_SETTINGS = {"size": 100, "keep": 4000}
ENCODINGS: dict[str, dict[str, Any]] = {
    "bpe": {"size": 4000},
    "bpe-poisson": {"size": 4000},
    "bpe-geometric": {"size": 4000},
    "bpe --keep 2000": {"size": 2000, "keep": 2000},
    "huffman": CODE_SETTINGS,
    "huffman-repeat-all": CODE_SETTINGS,
    "huffman-no-repeats": CODE_SETTINGS,
    "top-down": CODE_SETTINGS,
    "bottom-up": CODE_SETTINGS,
}
VOCABULARY_SIZE = 30_000  # of the whole-word models on which the objectives are compared
SHORT_TRAINING: dict[str, Any] = {"epochs": 1, "unigram_bias": True}
RESULT_HEADERS = ["Perplexity", "BLEU", "p", "Rescoring time"]


class FutureWork:
    """The recipe's stages. A `system` is a key of ENCODINGS, or a training objective."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.dev = study.read(study.dev)
        self.test = study.read(study.test)

    def train(self, system: str) -> tuple[fstlm.Model, float]:
        """Return a system's model, and its training speed in words per CPU second."""
        study = self.study
        folder = study.path(f"short {system}")

        def compute() -> float:
            settings = (QUICK_LSTM if study.quick else LSTM) | SHORT_TRAINING
            if system not in ENCODINGS:
                settings["objective"] = system
            encoding = self._learn_encoding(system)
            update_times: list[float] = []
            settings["progress"] = lambda *_: update_times.append(time.process_time())
            fstlm.train(study.texts, encoding, folder, valid=study.dev.references, **settings)
            timed_words = encoding.fit.words * (1 - 1 / len(update_times))  # not the first update's
            return timed_words / (update_times[-1] - update_times[0])

        speed = study.stage(f"train short {system}", compute)
        return fstlm.Model.load(folder), speed

    def rescore(self, system: str, unnormalised: bool = False) -> Outcome:
        """Tune a system, starting from the weights of `bpe`, and rescore the test set."""

        def compute() -> Outcome:
            start = {"words": -1.0} if system == "bpe" else self.rescore("bpe")["weights"]
            model, _ = self.train(system)
            rescorer = fstlm.Rescorer(model, start, unnormalised=unnormalised)
            weights = fstlm.tune(self.dev, self.study.dev.references, rescorer)
            texts = [result.text for result in rescorer.rescore(self.test)]
            return rescorer.report.summary() | {"texts": texts, "weights": weights}

        variant = "unnormalised" if unnormalised else ""
        return self.study.stage(f"short {system} {variant} rescored", compute)

    def encoding_table(self) -> str:
        """Compare each encoding with BPE."""
        rows = []
        for system in ENCODINGS:
            model, _ = self.train(system)
            tokens = TextStatistics.of(self.study.test.references, model.encoding).tokens
            sizes = len(model.encoding.units), f"{tokens.units_per_word:.3f}"
            results = self._result_cells(model, self.rescore(system), "bpe")
            rows.append([f"`{system}`", *sizes, *results])
        return table(["Encoding", "Units", "Units a word", *RESULT_HEADERS], rows)

    def objective_table(self) -> str:
        """Compare each training objective with the full softmax."""
        rows = []
        _, softmax_speed = self.train("softmax")
        for system in CHOICES["objective"]:
            model, speed = self.train(system)
            results = self._result_cells(model, self.rescore(system), "softmax")
            rows.append([f"`{system}`", f"{speed / softmax_speed:.1f}", "", *results])
            if system in SELF_NORMALISING:
                log_z = "{mean:.2f} ± {deviation:.2f}".format(**model.training[LOG_NORMALISER])
                outcome = self.rescore(system, unnormalised=True)
                _perplexity, *results = self._result_cells(model, outcome, "softmax")
                rows.append([f"`{system}`, `--unnormalised`", "", log_z, "", *results])
        return table(["Objective", "Training speed", "ln Z", *RESULT_HEADERS], rows)

    def _learn_encoding(self, system: str) -> fstlm.Encoding:
        if system not in ENCODINGS:
            return fstlm.learn(self.study.texts, "unk", size=VOCABULARY_SIZE)
        vectors = None
        if system in ("top-down", "bottom-up"):
            self.train("bpe")
            vectors = self.study.path("short bpe")
        kind = system.split()[0]
        return fstlm.learn(self.study.texts, kind, using=vectors, **ENCODINGS[system])

    def _result_cells(self, model: fstlm.Model, outcome: Outcome, baseline_name: str) -> list[str]:
        """Return the cells under RESULT_HEADERS. The p and the time are against a baseline."""
        baseline = self.rescore(baseline_name)
        texts = outcome["texts"]
        bleu = fstlm.evaluate(texts, self.study.test.references, baseline=baseline["texts"])
        return [
            f"{model.training['perplexities'][-1]['validation']:.1f}",
            f"{bleu.score:.2f}",
            "" if texts == baseline["texts"] else f"{bleu.p:.2f}",
            f"{outcome['cpu_seconds'] / baseline['cpu_seconds']:.2f}",
        ]


def main(study: Study) -> str:
    """Run the recipe and return its tables."""
    recipe = FutureWork(study)
    return f"{recipe.encoding_table()}\n{recipe.objective_table()}"


if __name__ == "__main__":
    print(main(Study.from_arguments("experiment")))
