"""An attention translation model on Multi30K: alone, with an LM fused in, and on Moses's lattices.

Usage: python -m recipes.translation DATA [--quick]
"""

import time
from functools import cache, partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import fstlm
from fstlm.files import read_lines
from fstlm.formats.weights import read_weights
from fstlm.reports.attention import draw_decoding
from fstlm.scorers.loading import AnyModel
from recipes.combinations import BEAMS
from recipes.experiment import LSTM, QUICK_LSTM
from recipes.running import QUICK_LINES, Outcome, Split, Study, format_weights, table, write_lines

MERGES = 4000
DECODING_SYSTEMS = {"alone": ["tm"], "shallow fusion": ["tm", "lm"], "deep fusion": ["fused"]}
RESCORING_SYSTEMS = {"LSTM": ["demo"], "both": ["tm", "demo"]}

# Starting weights for subtracting Moses's 4-gram: near those tuned for each model beside the LSTM.
START_WITHOUT_4GRAM = {"tm": 2.5, "demo": 1.2, "4-gram": -0.7, "words": -3.0}

T5 = "hf:google-t5/t5-small,prefix=translate English to German:"
T5_LATTICES = 200
WARM_UP_SENTENCES = 50
UNBATCHED_SENTENCES = 100

# De-En in Gülçehre et al. (2015): BLEU on their development and test sets, their LM's perplexity,
# and the mean and deviation of the controller g.
PAPER_BLEU = {
    "alone": (25.51, 23.61),
    "shallow fusion": (25.53, 23.69),
    "deep fusion": (25.88, 24.00),
}
PAPER_PERPLEXITY = 78.2
PAPER_CONTROLLER = (0.28, 0.003)


class Translation:
    """The recipe's stages. It trains the models "tm", "lm" and "fused", and loads the others."""

    def __init__(self, study: Study) -> None:
        self.study = study
        data = study.symbols.parent

        def find(pattern: str, quick_lines: int) -> Path:
            return self._shorten_if_quick(next(data.glob(pattern)), quick_lines)

        self.dev_source = find("val*.src.*", len(_references(study.dev)))
        self.test_source = find("test*.src.*", len(_references(study.test)))
        self.train_source = find(f"train{self.dev_source.suffix}*", QUICK_LINES)
        self.train_target = find(f"train{study.dev.references.suffix}*", QUICK_LINES)
        self.existing_models: dict[str, AnyModel] = {"demo": study.model, "t5": T5}
        if first_pass_model := next(data.glob("first-pass*.arpa*"), None):
            self.existing_models["4-gram"] = first_pass_model
        self.scorer = cache(lambda name: fstlm.load_scorer(self.model(name)))

    def model(self, name: str) -> AnyModel:
        """Return a model in a form that `load_scorer` takes, training it first if need be."""
        if name in self.existing_models:
            return self.existing_models[name]
        self.train(name)
        return self.study.path(name)

    def train(self, name: str) -> float:
        """Train a model unless that is done, and return the CPU minutes that its training took."""
        return self.study.stage(f"train {name}", partial(self._train, name))

    def translate(self, system: str) -> Outcome:
        """Tune one of DECODING_SYSTEMS for lower-cased BLEU, and translate both sets with it."""

        def compute() -> Outcome:
            decoder = fstlm.Decoder({name: self.scorer(name) for name in DECODING_SYSTEMS[system]})
            dev = list(read_lines(self.dev_source))
            test = list(read_lines(self.test_source))
            weights = fstlm.tune(dev, self.study.dev.references, decoder, lowercase=True)
            return {
                "weights": weights,
                "dev": [result.text for result in decoder.decode(dev)],
                "test": [result.text for result in decoder.decode(test)],
            }

        return self.study.stage(system, compute)

    def rescore(self, models: list[str], count: int | None = None) -> Outcome:
        """Tune on the first `count` development lattices, and rescore as many test lattices."""
        study = self.study
        stage_name = " ".join(["lattices", *models, str(count or "")])

        def with_sources(split: Split, sources: Path) -> list[fstlm.Lattice]:
            lattices = study.read(split)[:count]
            return list(map(fstlm.Lattice.with_source, lattices, read_lines(sources)))

        def compute() -> Outcome:
            demo_weights = read_weights(study.model / "weights.json")
            weights = dict.fromkeys(models, demo_weights["nlm"] / len(models))
            weights["words"] = demo_weights["words"]
            if "4-gram" in models:
                weights |= START_WITHOUT_4GRAM
            scorers = {name: self.scorer(name) for name in models}
            if models != ["demo"]:  # its weights are already tuned on these lattices
                path = study.path(f"references {stage_name}")
                references = write_lines(path, _references(study.dev)[:count])
                nbest = 20 if "t5" in models else None
                rescorer = fstlm.Rescorer(scorers, weights, beam=BEAMS["dev"], nbest=nbest)
                weights = fstlm.tune(with_sources(study.dev, self.dev_source), references, rescorer)
            test = with_sources(study.test, self.test_source)
            results = fstlm.Rescorer(scorers, weights).rescore(test)
            return {"weights": weights, "test": [result.text for result in results]}

        return study.stage(stage_name, compute)

    def fusion_table(self) -> str:
        """Compare shallow and deep fusion with the model alone, and with the paper's results."""
        rows = []
        for system, paper_bleu in PAPER_BLEU.items():
            outcome = self.translate(system)
            baseline = self.translate("alone")["test"]
            dev = fstlm.evaluate(outcome["dev"], self.study.dev.references, lowercase=True)
            test = self._bleu_and_p(outcome["test"], baseline, lowercase=True)
            weights = format_weights(outcome["weights"])
            rows.append([system, weights, f"{dev.score:.2f}", *test, *paper_bleu])
        return table(["System", "Weights", "val", "test", "p", "Their dev", "Their test"], rows)

    def controller_table(self) -> str:
        """Compare the LM's perplexity and deep fusion's controller with the paper's."""
        epochs = fstlm.Model.load(self.study.path("lm")).training["perplexities"]
        perplexity = min(epoch["validation"] for epoch in epochs)
        controller = fstlm.Model.load(self.study.path("fused")).training["controller"]
        rows: list[list[object]] = [
            ["Ours", f"{perplexity:.1f}", *(f"{figure:.3f}" for figure in controller.values())],
            ["Theirs", PAPER_PERPLEXITY, *PAPER_CONTROLLER],
        ]
        return table(["", "LM perplexity", "Mean g", "Deviation"], rows)

    def lattice_table(self) -> str:
        """Compare rescoring Moses's lattices with Moses alone and with the model's beam search."""
        both = self.rescore(RESCORING_SYSTEMS["both"])["test"]
        outcomes: dict[str, Outcome] = {
            "Moses": {"weights": {}, "test": self._first_pass()},
            "The model's own beam": self.translate("alone"),
        }
        for system, models in RESCORING_SYSTEMS.items():
            outcomes[f"Lattices, {system}"] = self.rescore(models)
        if "4-gram" in self.existing_models:
            models = [*RESCORING_SYSTEMS["both"], "4-gram"]
            outcomes["Lattices, both, 4-gram"] = self.rescore(models)
        rows = []
        for system, outcome in outcomes.items():
            bleu, _ = self._bleu_and_p(outcome["test"], both)
            _, p_value = self._bleu_and_p(both, outcome["test"])
            rows.append([system, format_weights(outcome["weights"]), bleu, p_value])
        return table(["System", "Weights", "Cased BLEU", "p that both are no better"], rows)

    def t5_table(self) -> str:
        """Compare Moses's output before and after rescoring with t5-small."""
        count = 2 if self.study.quick else T5_LATTICES
        first_pass = self._first_pass(count)
        outcome = self.rescore(["t5"], count)
        before, _ = self._bleu_and_p(first_pass, first_pass)
        after, p_value = self._bleu_and_p(outcome["test"], first_pass)
        row = format_weights(outcome["weights"]), before, after, p_value
        return table(["Weights", "Moses", "With t5-small", "p"], [row])

    def batching_speed(self) -> str:
        """Report the decoding time of a sentence, and the speed-up from batching sentences."""

        def measure() -> list[float]:
            decoder = fstlm.Decoder(self.scorer("tm"))
            lines = list(read_lines(self.test_source))

            def seconds_per_sentence(batches: list[list[str]]) -> float:
                started = time.perf_counter()
                count = sum(len(list(decoder.decode(batch))) for batch in batches)
                return (time.perf_counter() - started) / count

            seconds_per_sentence([lines[:WARM_UP_SENTENCES]])
            one_by_one = [[line] for line in lines[:UNBATCHED_SENTENCES]]
            return [seconds_per_sentence([lines]), seconds_per_sentence(one_by_one)]

        batched, unbatched = self.study.stage("speed", measure)
        speed_up = unbatched / batched
        return f"Batched: {1000 * batched:.1f} ms a sentence, {speed_up:.1f} times as fast.\n"

    def _train(self, name: str) -> float:
        """Train "tm", "lm" or "fused", and return the CPU minutes. All share the units of "tm"."""
        study = self.study
        texts = [self.train_target]
        settings: dict[str, Any] = {"source": self.train_source, "valid_source": self.dev_source}
        if name == "tm":
            learn = partial(fstlm.learn, size=MERGES, normalise="none")
            encoding = learn(self.train_target)
            settings["source_encoding"] = learn(self.train_source)
        else:
            self.train("tm")
            encoding = fstlm.Encoding.load(study.path("tm"))
        if name == "lm":
            texts = study.texts
            settings = dict(LSTM)
        if name == "fused":
            self.train("lm")
            settings["init"] = fstlm.Model.load(study.path("tm"))
            settings["fuse"] = fstlm.Model.load(study.path("lm"))
        if study.quick:
            settings |= QUICK_LSTM
        started = time.process_time()
        fstlm.train(texts, encoding, study.path(name), valid=study.dev.references, **settings)
        return (time.process_time() - started) / 60

    def _shorten_if_quick(self, path: Path, lines: int) -> Path:
        """Return `path`, or in a quick run a copy of its first `lines` lines."""
        if not self.study.quick:
            return path
        name = path.name.removesuffix(".gz").removesuffix(".xz")
        return write_lines(self.study.work / name, islice(read_lines(path), lines))

    def _first_pass(self, count: int | None = None) -> list[str]:
        """Return Moses's 1-best for the first `count` test lattices."""
        lattices = self.study.read(self.study.test)[:count]
        return [hypothesis.text for lattice in lattices for hypothesis in lattice.nbest(1)]

    def _bleu_and_p(
        self, texts: list[str], baseline: list[str], lowercase: bool = False
    ) -> tuple[str, str]:
        """Return table cells for the BLEU of test output, and its p against a baseline."""
        lines = _references(self.study.test)[: len(texts)]
        references = write_lines(self.study.path("references"), lines)
        bleu = fstlm.evaluate(texts, references, baseline=baseline, lowercase=lowercase)
        return f"{bleu.score:.2f}", "" if texts == baseline else f"{bleu.p:.3f}"


def _references(split: Split) -> list[str]:
    return list(read_lines(split.references))


def main(study: Study, pretrained: bool = True) -> str:
    """Run the recipe, write translation.md and return its text.

    t5-small is tried if `pretrained` is true and Transformers is installed.
    """
    recipe = Translation(study)
    with_t5 = pretrained and bool(find_spec("transformers"))
    if with_t5:
        recipe.scorer("t5")  # some builds of PyTorch crash if they are imported after TensorFlow
    parts = [
        recipe.fusion_table(),
        recipe.controller_table(),
        recipe.lattice_table(),
        recipe.batching_speed(),
    ]
    if with_t5:
        parts.append(recipe.t5_table())
    parts.append(f"Training the model took {recipe.train('tm'):.0f} minutes of processor time.")
    sentence = next(read_lines(recipe.test_source))
    draw_decoding(fstlm.Decoder(recipe.scorer("tm")), sentence, study.work / "attention.png")
    return write_lines(study.work / "translation.md", parts).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("translation")))
