"""The methods that the thesis describes and never ran: further encodings, and sampled training.

Usage: python -m recipes.future_work DATA [--quick]
"""

import time
from typing import Any

import fstlm
from fstlm.encoding.text_statistics import TextStatistics
from fstlm.scorers.trained import LOG_NORMALISER
from fstlm.training.settings import CHOICES, SELF_NORMALISING
from recipes.experiment import LSTM, QUICK_LSTM, Outcome
from recipes.running import Study, table

# Each has about 4,100 units. Vectors come from the first one's model.
CODE = {"size": 100, "keep": 4000}
ENCODINGS: dict[str, dict[str, Any]] = {
    "bpe": {"size": 4000},
    "bpe-poisson": {"size": 4000},
    "bpe-geometric": {"size": 4000},
    "bpe --keep 2000": {"size": 2000, "keep": 2000},
    "huffman": CODE,
    "huffman-repeat-all": CODE,
    "huffman-no-repeats": CODE,
    "top-down": CODE,
    "bottom-up": CODE,
}
WORDS = 30_000
BUDGET: dict[str, Any] = {"epochs": 1, "unigram_bias": True}


class FutureWork:
    """A row is named for its encoding or, with an output layer of whole words, its objective."""

    def __init__(self, study: Study) -> None:
        self.study, self.dev, self.test = study, study.read(study.dev), study.read(study.test)

    def trained(self, row: str) -> tuple[fstlm.Model, float]:
        """The model, and the words that it learned in a second of the processor's time."""
        study, folder = self.study, self.study.path(f"short {row}")

        def train() -> float:
            settings = (QUICK_LSTM if study.quick else LSTM) | BUDGET
            settings |= {} if row in ENCODINGS else {"objective": row}
            encoding, clock = self._encoding(row), list[float]()
            settings["progress"] = lambda *_: clock.append(time.process_time())
            fstlm.train(study.texts, encoding, folder, valid=study.dev.references, **settings)
            return encoding.fit.words * (1 - 1 / len(clock)) / (clock[-1] - clock[0])

        speed = study.stage(f"train short {row}", train)
        return fstlm.Model.load(folder), speed

    def rescored(self, row: str, unnormalised: bool = False) -> Outcome:
        def rescore() -> Outcome:
            start = {"words": -1.0} if row == "bpe" else self.rescored("bpe")["weights"]
            model, _ = self.trained(row)
            rescorer = fstlm.Rescorer(model, start, unnormalised=unnormalised)
            weights = fstlm.tune(self.dev, self.study.dev.references, rescorer)
            texts = [result.text for result in rescorer.rescore(self.test)]
            return rescorer.report.summary() | {"texts": texts, "weights": weights}

        return self.study.stage(f"short {row} {'unnormalised' * unnormalised} rescored", rescore)

    def encodings(self) -> str:
        rows = []
        for row in ENCODINGS:
            model, _ = self.trained(row)
            fit = TextStatistics.of(self.study.test.references, model.encoding).tokens
            sizes = len(model.encoding.units), f"{fit.units_per_word:.3f}"
            rows.append([f"`{row}`", *sizes, *self._cells(model, self.rescored(row), "bpe")])
        heads = ["Encoding", "Units", "Units a word", "Perplexity", "BLEU", "p", "Rescoring time"]
        return table(heads, rows)

    def objectives(self) -> str:
        rows, (_, usual) = [], self.trained("softmax")
        for row in CHOICES["objective"]:
            model, speed = self.trained(row)
            cells = self._cells(model, self.rescored(row), "softmax")
            rows.append([f"`{row}`", f"{speed / usual:.1f}", "", *cells])
            if row in SELF_NORMALISING:
                strays = "{mean:.2f} ± {deviation:.2f}".format(**model.training[LOG_NORMALISER])
                _, *cells = self._cells(model, self.rescored(row, True), "softmax")
                rows.append([f"`{row}`, `--unnormalised`", "", strays, "", *cells])
        heads = ["Objective", "Training speed", "ln Z", "Perplexity", "BLEU", "p", "Rescoring time"]
        return table(heads, rows)

    def _encoding(self, row: str) -> fstlm.Encoding:
        if row not in ENCODINGS:
            return fstlm.learn(self.study.texts, "unk", size=WORDS)
        using = None
        if row in ("top-down", "bottom-up"):
            self.trained("bpe")
            using = self.study.path("short bpe")
        return fstlm.learn(self.study.texts, row.split()[0], using=using, **ENCODINGS[row])

    def _cells(self, model: fstlm.Model, outcome: Outcome, baseline: str) -> list[str]:
        usual = self.rescored(baseline)
        bleu = fstlm.evaluate(outcome["texts"], self.study.test.references, baseline=usual["texts"])
        return [
            f"{model.training['perplexities'][-1]['validation']:.1f}",
            f"{bleu.score:.2f}",
            "" if outcome["texts"] == usual["texts"] else f"{bleu.p:.2f}",
            f"{outcome['cpu_seconds'] / usual['cpu_seconds']:.2f}",
        ]


def main(study: Study) -> str:
    work = FutureWork(study)
    return f"{work.encodings()}\n{work.objectives()}"


if __name__ == "__main__":
    print(main(Study.from_arguments("experiment")))
