"""BLEU with several models at once and with MBR, and with an n-gram model as a control.

Usage: python -m recipes.combinations DATA [--model MODEL] [--quick]
"""

import sys
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import fstlm
from fstlm.encoding.text import read_sentences
from fstlm.formats.weights import read_weights
from fstlm.scorers.loading import AnyModel
from fstlm.search.defaults import BEAM
from recipes.experiment import QUICK_LSTM
from recipes.running import Study, format_weights, table, write_lines

OTHER_ENCODING: dict[str, Any] = {"encoding": "bpe", "size": 1000}
EPOCHS = 2  # for the LSTMs that this recipe trains
BEAMS = {"dev": 3, "test": BEAM}
SHARPNESSES = (0.25, 0.5, 1.0)

# The models of each system. "4-gram" is the first pass's own LM, so its weight adds to the weight
# that it already has in the lattice.
SYSTEMS = {
    "Kneser-Ney 5-gram (control)": ["5-gram"],
    "LSTM": ["forward"],
    "LSTM, 4-gram": ["forward", "4-gram"],
    "LSTM, right-to-left LSTM": ["forward", "backward"],
    "LSTM, LSTM on BPE-1000": ["forward", "other"],
    "Three LSTMs, 4-gram": ["forward", "backward", "other", "4-gram"],
}


class Combinations:
    """The recipe's stages. A `system` is a key of SYSTEMS, and a `name` is one of its models."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.forward = fstlm.Model.load(study.model)
        self.lattices = {"dev": study.read(study.dev), "test": study.read(study.test)}
        self.first_pass_models = sorted(study.dev.references.parent.glob("first-pass*.arpa*"))
        self.scorer = cache(lambda name: fstlm.load_scorer(self.model(name)))

    def is_available(self, name: str) -> bool:
        """Return whether a model can be had. Only the 4-gram must come with the data."""
        return name != "4-gram" or bool(self.first_pass_models)

    def model(self, name: str) -> AnyModel:
        """Return a model in a form that `load_scorer` takes, training it first if need be."""
        if name == "forward":
            return self.forward
        if name == "4-gram":
            return self.first_pass_models[0]
        if name == "5-gram":
            path = self.study.path(name, ".ngram")
            self.study.stage(f"train {name}", partial(self._estimate_5gram, path))
            return f"{path},normalise={self.forward.encoding.normaliser.name}"
        folder = self.study.path(name)
        self.study.stage(f"train {name}", partial(self._train_lstm, folder))
        return folder

    def weights(self, system: str) -> dict[str, float]:
        """Return a system's weights, tuned on the development set.

        At the start the 4-gram has weight 0, and the other models share the forward LSTM's weight.
        """
        names = SYSTEMS[system]
        forward_weights = read_weights(self.study.model / "weights.json")
        if names == ["forward"]:
            return {"forward": forward_weights["nlm"], "words": forward_weights["words"]}

        def tune() -> dict[str, float]:
            share = forward_weights["nlm"] / len(set(names) - {"4-gram"})
            start = {name: 0.0 if name == "4-gram" else share for name in names}
            start["words"] = forward_weights["words"]
            rescorer = self._rescorer(system, "dev", start)
            plot = self.study.path(f"tune {system}", ".png")
            return fstlm.tune(self.lattices["dev"], self.study.dev.references, rescorer, plot=plot)

        return self.study.stage(f"tune {system}", tune)

    def rescore(self, system: str, split: str, sharpness: float = 0) -> list[str]:
        """Return a system's output on "dev" or "test": the 1-best, or MBR's with a `sharpness`."""

        def compute() -> list[str]:
            rescorer = self._rescorer(system, split, self.weights(system))
            decision: dict[str, Any] = {"mbr": "bleu", "sharpness": sharpness} if sharpness else {}
            return [result.text for result in rescorer.rescore(self.lattices[split], **decision)]

        return self.study.stage(f"{system} {split} {sharpness:g}", compute)

    def dev_bleu(self, system: str, sharpness: float = 0) -> float:
        texts = self.rescore(system, "dev", sharpness)
        return fstlm.evaluate(texts, self.study.dev.references).score

    def row(self, system: str, sharpness: float = 0) -> list[str]:
        """Return a system's row of the table. Its p is against the forward LSTM alone."""
        texts = self.rescore(system, "test", sharpness)
        baseline = self.rescore("LSTM", "test")
        test_bleu = fstlm.evaluate(texts, self.study.test.references, baseline=baseline)
        return [
            f"{system}, MBR at sharpness {sharpness:g}" if sharpness else system,
            format_weights(self.weights(system)),
            f"{self.dev_bleu(system, sharpness):.2f}",
            f"{test_bleu.score:.2f}",
            "" if texts == baseline else f"{test_bleu.p:.3f}",
        ]

    def _rescorer(self, system: str, split: str, weights: dict[str, float]) -> fstlm.Rescorer:
        models = {name: self.scorer(name) for name in SYSTEMS[system]}
        return fstlm.Rescorer(models, weights, method="online", beam=BEAMS[split])

    def _train_lstm(self, folder: Path) -> None:
        """Train the model that the folder is named for: "backward" or "other"."""
        study = self.study
        backward = folder.name == "backward"
        encoding = self.forward.encoding if backward else fstlm.learn(study.texts, **OTHER_ENCODING)
        settings: dict[str, Any] = {"backward": backward, "epochs": EPOCHS}
        if study.quick:
            settings |= QUICK_LSTM
        fstlm.train(study.texts, encoding, folder, valid=study.dev.references, **settings)

    def _estimate_5gram(self, path: Path) -> None:
        """Estimate a word 5-gram on the LSTM's training text, normalised as for the LSTM."""
        sentences = list(read_sentences(self.study.texts))
        words = list(set(chain.from_iterable(sentences)))
        tokens = dict(zip(words, self.forward.encoding.normaliser.tokens(words), strict=True))
        lines = (
            " ".join(token for word in sentence for token in tokens[word]) for sentence in sentences
        )
        text = write_lines(path.with_suffix(".txt"), lines)
        fstlm.estimate(text, 5).save(path)


def main(study: Study) -> str:
    """Run the recipe, write combinations.md and return its text."""
    recipe = Combinations(study)
    systems = [name for name, models in SYSTEMS.items() if all(map(recipe.is_available, models))]
    for name in SYSTEMS.keys() - set(systems):
        print(f"{name} is left out: see docs/results.md for what it needs", file=sys.stderr)
    rows = [recipe.row(system) for system in systems]
    sharpness = max(SHARPNESSES, key=partial(recipe.dev_bleu, "LSTM"))
    rows.append(recipe.row("LSTM", sharpness))
    headers = ["Models", "Weights", "BLEU on val", "BLEU on test", "p against the LSTM"]
    return write_lines(study.work / "combinations.md", [table(headers, rows)]).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("combinations")))
