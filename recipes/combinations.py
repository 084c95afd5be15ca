"""BLEU with several models at once and with MBR, and with an n-gram model as a control.

Usage: python -m recipes.combinations DATA [--model MODEL] [--quick]
"""

import sys
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import fstlm
from fstlm.encoding.text import read_sentences
from fstlm.formats.weights import read_weights
from fstlm.scorers.loading import AnyModel
from fstlm.search.defaults import BEAM
from recipes.experiment import QUICK_LSTM
from recipes.running import Study, saved, table

OTHER_ENCODING: dict[str, Any] = {"encoding": "bpe", "size": 1000}
EPOCHS = 2  # for the further LSTMs
BEAMS = {"dev": 3, "test": BEAM}
SHARPNESSES = (0.25, 0.5, 1.0)

# The models of each system. The LSTMs start with shares of the forward one's weight, and the first
# pass's n-gram model, whose weight is what is added to its part in the lattice, with 0.
SYSTEMS = {
    "Kneser-Ney 5-gram (control)": ["5-gram"],
    "LSTM": ["forward"],
    "LSTM, 4-gram": ["forward", "4-gram"],
    "LSTM, right-to-left LSTM": ["forward", "backward"],
    "LSTM, LSTM on BPE-1000": ["forward", "other"],
    "Three LSTMs, 4-gram": ["forward", "backward", "other", "4-gram"],
}


class Combinations:
    def __init__(self, study: Study) -> None:
        self.study, self.forward = study, fstlm.Model.load(study.model)
        self.dev, self.test = study.read(study.dev), study.read(study.test)
        self.first_pass_models = sorted(study.dev.references.parent.glob("first-pass*.arpa*"))
        self.scorer = cache(lambda name: fstlm.load_scorer(self.model(name)))

    def has(self, name: str) -> bool:
        return name != "4-gram" or bool(self.first_pass_models)

    def model(self, name: str) -> AnyModel:
        if name == "forward":
            return self.forward
        if name == "4-gram":
            return self.first_pass_models[0]
        is_ngram = name == "5-gram"
        path = self.study.path(name, ".ngram" if is_ngram else "")
        make = self._estimate if is_ngram else self._train
        self.study.stage(f"train {name}", lambda: make(path))
        return (
            f"{path},normalise={self.forward.encoding.normaliser.name}" if path.is_file() else path
        )

    def weights(self, system: str) -> dict[str, float]:
        def tune() -> dict[str, float]:
            lone, names = read_weights(self.study.model / "weights.json"), SYSTEMS[system]
            shares = {name: lone["nlm"] / len({*names} - {"4-gram"}) for name in names}
            start = shares | {"4-gram": 0.0} if "4-gram" in names else shares
            rescorer = self._rescorer(system, "dev", start | {"words": lone["words"]})
            plot = self.study.path(f"tune {system}", ".png")
            return fstlm.tune(self.dev, self.study.dev.references, rescorer, plot=plot)

        if SYSTEMS[system] == ["forward"]:
            lone = read_weights(self.study.model / "weights.json")
            return {"forward": lone["nlm"], "words": lone["words"]}
        return self.study.stage(f"tune {system}", tune)

    def texts(self, system: str, split: str, sharpness: float = 0) -> list[str]:
        """The answers; with a sharpness, by MBR."""

        def rescore() -> list[str]:
            rescorer = self._rescorer(system, split, self.weights(system))
            decision: dict[str, Any] = {"mbr": "bleu", "sharpness": sharpness} if sharpness else {}
            return [result.text for result in rescorer.rescore(getattr(self, split), **decision)]

        return self.study.stage(f"{system} {split} {sharpness:g}", rescore)

    def dev_bleu(self, system: str, sharpness: float = 0) -> float:
        return fstlm.evaluate(self.texts(system, "dev", sharpness), self.study.dev.references).score

    def row(self, system: str, sharpness: float = 0) -> list[str]:
        texts, lone = self.texts(system, "test", sharpness), self.texts("LSTM", "test")
        test = fstlm.evaluate(texts, self.study.test.references, baseline=lone)
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in self.weights(system).items())
        return [
            f"{system}, MBR at sharpness {sharpness:g}" if sharpness else system,
            *(weights, f"{self.dev_bleu(system, sharpness):.2f}", f"{test.score:.2f}"),
            "" if texts == lone else f"{test.p:.3f}",
        ]

    def _rescorer(self, system: str, split: str, weights: dict[str, float]) -> fstlm.Rescorer:
        models = {name: self.scorer(name) for name in SYSTEMS[system]}
        return fstlm.Rescorer(models, weights, method="online", beam=BEAMS[split])

    def _train(self, folder: Path) -> None:
        study, backward = self.study, folder.name == "backward"
        encoding = self.forward.encoding if backward else fstlm.learn(study.texts, **OTHER_ENCODING)
        settings: dict[str, Any] = {"backward": backward, "epochs": EPOCHS}
        settings |= QUICK_LSTM if study.quick else {}
        fstlm.train(study.texts, encoding, folder, valid=study.dev.references, **settings)

    def _estimate(self, path: Path) -> None:
        """Over the words of the LSTM's text, as the LSTM's normalisation leaves them."""
        sentences = list(read_sentences(self.study.texts))
        words = list(set(chain.from_iterable(sentences)))
        tokens = dict(zip(words, self.forward.encoding.normaliser.tokens(words), strict=True))
        lines = (" ".join(token for word in each for token in tokens[word]) for each in sentences)
        fstlm.estimate(saved(path.with_suffix(".txt"), lines), 5).save(path)


def main(study: Study) -> str:
    combinations = Combinations(study)
    systems = [name for name, models in SYSTEMS.items() if all(map(combinations.has, models))]
    for name in SYSTEMS.keys() - set(systems):
        print(f"{name} is left out: see docs/results.md for what it needs", file=sys.stderr)
    rows = [combinations.row(system) for system in systems]
    sharpness = max(SHARPNESSES, key=lambda each: combinations.dev_bleu("LSTM", each))
    rows.append(combinations.row("LSTM", sharpness))
    heads = ["Models", "Weights", "BLEU on val", "BLEU on test", "p against the LSTM"]
    return saved(study.work / "combinations.md", [table(heads, rows)]).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("combinations")))
