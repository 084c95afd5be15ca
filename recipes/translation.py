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
from recipes.running import QUICK_LINES, Split, Study, saved, table

Outcome = dict[str, Any]

MERGES = 4000
SYSTEMS = {"alone": ["tm"], "shallow fusion": ["tm", "lm"], "deep fusion": ["fused"]}
ON_LATTICES = {"LSTM": ["demo"], "both": ["tm", "demo"]}
# With Moses's 4-gram taken out. It starts near where val put each of these beside the LSTM.
WITHOUT_4GRAM = {"tm": 2.5, "demo": 1.2, "4-gram": -0.7, "words": -3.0}
T5, T5_LATTICES = "hf:google-t5/t5-small,prefix=translate English to German:", 200
ONE_AT_A_TIME = 100  # sentences

# De-En in Gülçehre et al. (2015): BLEU on their development and test sets, and g.
THEIRS = {"alone": (25.51, 23.61), "shallow fusion": (25.53, 23.69), "deep fusion": (25.88, 24.00)}
THEIR_PERPLEXITY, THEIR_GATE = 78.2, (0.28, 0.003)


class Translation:
    def __init__(self, study: Study) -> None:
        self.study, data = study, study.symbols.parent
        self.sources = {
            name: self._head(next(data.glob(f"{name}*.src.*")), len(self.meant(split)))
            for name, split in {"val": study.dev, "test": study.test}.items()
        }
        sides = self.sources["val"].suffix, study.dev.references.suffix
        self.source, self.target = (
            self._head(next(data.glob(f"train{side}*")), QUICK_LINES) for side in sides
        )
        self.ready: dict[str, AnyModel] = {"demo": study.model, "t5": T5}
        if first_pass := next(data.glob("first-pass*.arpa*"), None):
            self.ready["4-gram"] = first_pass
        self.scorer = cache(lambda name: fstlm.load_scorer(self.model(name)))

    def meant(self, split: Split) -> list[str]:
        return list(read_lines(split.references))

    def model(self, name: str) -> AnyModel:
        if name in self.ready:
            return self.ready[name]
        self.minutes(name)
        return self.study.path(name)

    def minutes(self, name: str) -> float:
        """Of the processor's time, for training."""
        return self.study.stage(f"train {name}", partial(self._train, name))

    def translated(self, system: str) -> Outcome:
        """Tuned for lower-cased BLEU."""

        def translate() -> Outcome:
            decoder = fstlm.Decoder({name: self.scorer(name) for name in SYSTEMS[system]})
            dev, test = (list(read_lines(path)) for path in self.sources.values())
            weights = fstlm.tune(dev, self.study.dev.references, decoder, lowercase=True)
            texts = [[result.text for result in decoder.decode(each)] for each in (dev, test)]
            return {"weights": weights, "dev": texts[0], "test": texts[1]}

        return self.study.stage(system, translate)

    def rescored(self, models: list[str], count: int | None = None) -> Outcome:
        """The first so many lattices of the test set, tuned on as many of the other."""

        def lattices(split: Split, name: str) -> list[fstlm.Lattice]:
            pairs = self.study.read(split)[:count], read_lines(self.sources[name])
            return list(map(fstlm.Lattice.with_source, *pairs))

        def rescore() -> Outcome:
            lone = read_weights(self.study.model / "weights.json")
            weights = dict.fromkeys(models, lone["nlm"] / len(models)) | {"words": lone["words"]}
            weights |= WITHOUT_4GRAM if "4-gram" in models else {}
            scorers = {each: self.scorer(each) for each in models}
            if models != ["demo"]:  # whose own weights are tuned on these lattices
                meant = saved(self.study.path(f"meant {name}"), self.meant(self.study.dev)[:count])
                nbest = 20 if "t5" in models else None
                tuning = fstlm.Rescorer(scorers, weights, beam=BEAMS["dev"], nbest=nbest)
                weights = fstlm.tune(lattices(self.study.dev, "val"), meant, tuning)
            results = fstlm.Rescorer(scorers, weights).rescore(lattices(self.study.test, "test"))
            return {"weights": weights, "test": [result.text for result in results]}

        name = " ".join(["lattices", *models, str(count or "")])
        return self.study.stage(name, rescore)

    def fusion(self) -> str:
        rows, study = [], self.study
        for system, theirs in THEIRS.items():
            outcome, alone = self.translated(system), self.translated("alone")["test"]
            dev = fstlm.evaluate(outcome["dev"], study.dev.references, lowercase=True)
            test = self._scored(outcome["test"], alone, lowercase=True)
            rows.append([system, _shown(outcome), f"{dev.score:.2f}", *test, *theirs])
        heads = ["System", "Weights", "val", "test", "p", "Their dev", "Their test"]
        lm, fused = (fstlm.Model.load(study.path(name)).training for name in ("lm", "fused"))
        perplexity = min(epoch["validation"] for epoch in lm["perplexities"])
        gates: list[list[object]] = [
            ["Ours", f"{perplexity:.1f}", *(f"{x:.3f}" for x in fused["controller"].values())],
            ["Theirs", THEIR_PERPLEXITY, *THEIR_GATE],
        ]
        return f"{table(heads, rows)}\n{table(['', 'LM perplexity', 'Mean g', 'Deviation'], gates)}"

    def lattices(self) -> str:
        both = self.rescored(ON_LATTICES["both"])["test"]
        first = [h.text for each in self.study.read(self.study.test) for h in each.nbest(1)]
        outcomes = {"Moses": {"test": first}, "The model's own beam": self.translated("alone")}
        outcomes |= {f"Lattices, {n}": self.rescored(models) for n, models in ON_LATTICES.items()}
        if "4-gram" in self.ready:
            outcomes["Lattices, both, 4-gram"] = self.rescored([*ON_LATTICES["both"], "4-gram"])
        rows = [
            [name, _shown(o), self._scored(o["test"], both)[0], self._scored(both, o["test"])[1]]
            for name, o in outcomes.items()
        ]
        return table(["System", "Weights", "Cased BLEU", "p that both are no better"], rows)

    def pretrained(self) -> str:
        count = 2 if self.study.quick else T5_LATTICES
        first = [h.text for each in self.study.read(self.study.test)[:count] for h in each.nbest(1)]
        after = self.rescored(["t5"], count)
        row = _shown(after), self._scored(first, first)[0], *self._scored(after["test"], first)
        return table(["Weights", "Moses", "With t5-small", "p"], [row])

    def speed(self) -> str:
        def measure() -> list[float]:
            decoder, sources = fstlm.Decoder(self.scorer("tm")), self.sources["test"]
            lines, times = list(read_lines(sources)), []
            for groups in ([lines[:50]], [lines], [[line] for line in lines[:ONE_AT_A_TIME]]):
                began = time.perf_counter()
                count = sum(len(list(decoder.decode(group))) for group in groups)
                times.append((time.perf_counter() - began) / count)
            return times[1:]

        batched, single = self.study.stage("speed", measure)
        return (
            f"Batched: {1000 * batched:.1f} ms a sentence, {single / batched:.1f} times as fast.\n"
        )

    def _train(self, name: str) -> float:
        study, settings = self.study, dict[str, Any]()
        if name == "tm":
            learn = partial(fstlm.learn, size=MERGES, normalise="none")
            encoding, settings["source_encoding"] = learn(self.target), learn(self.source)
        else:
            self.minutes("tm")
            encoding = fstlm.Encoding.load(study.path("tm"))
        if name == "fused":
            self.minutes("lm")
            settings = {"init": fstlm.Model.load(study.path("tm"))}
            settings["fuse"] = fstlm.Model.load(study.path("lm"))
        if name == "lm":
            settings = dict(LSTM)
        else:
            settings |= {"source": self.source, "valid_source": self.sources["val"]}
        settings |= QUICK_LSTM if study.quick else {}
        texts, began = study.texts if name == "lm" else self.target, time.process_time()
        fstlm.train(texts, encoding, study.path(name), valid=study.dev.references, **settings)
        return (time.process_time() - began) / 60

    def _head(self, path: Path, lines: int) -> Path:
        if not self.study.quick:
            return path
        name = path.name.removesuffix(".gz").removesuffix(".xz")
        return saved(self.study.work / name, islice(read_lines(path), lines))

    def _scored(self, texts: list[str], baseline: list[str], lowercase: bool = False) -> list[str]:
        meant = saved(self.study.path("meant"), self.meant(self.study.test)[: len(texts)])
        bleu = fstlm.evaluate(texts, meant, baseline=baseline, lowercase=lowercase)
        return [f"{bleu.score:.2f}", "" if texts == baseline else f"{bleu.p:.3f}"]


def _shown(outcome: Outcome) -> str:
    return ", ".join(f"{name} {weight:.2f}" for name, weight in outcome.get("weights", {}).items())


def main(study: Study, pretrained: bool = True) -> str:
    work = Translation(study)
    if pretrained := pretrained and bool(find_spec("transformers")):
        work.scorer("t5")  # some builds of PyTorch crash if they are imported after TensorFlow
    parts = [
        work.fusion(),
        work.lattices(),
        work.speed(),
        *([work.pretrained()] if pretrained else []),
    ]
    parts.append(f"Training the model took {work.minutes('tm'):.0f} minutes of processor time.")
    first = next(read_lines(work.sources["test"]))
    draw_decoding(fstlm.Decoder(work.scorer("tm")), first, study.work / "attention.png")
    return saved(study.work / "translation.md", parts).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("translation")))
