"""Listen, Attend and Spell on AN4: smoothing, decoding with an LM, and PocketSphinx's lattices.

Usage: python -m recipes.listening DATA [--quick], with AN4 in a folder `an4` beside DATA
"""

import tarfile
import time
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import jiwer
import numpy as np

import fstlm
from fstlm.formats.references import Sentences
from fstlm.metrics.wer import Wer
from fstlm.reports.attention import draw_decoding
from fstlm.search.prefix_cache import open_session
from recipes.plots import plot
from recipes.running import Study, saved, table
from recipes.speech import TASKS, by_speaker

Outcome = dict[str, Any]

HELD_OUT = 8  # one training speaker in so many is for tuning
QUICK = {"cells": 8, "epochs": 1}
QUICK_RECORDINGS = 8

# Each smoothing's WER on WSJ's eval92 in Chorowski and Jaitly (2016), without and with an LM.
THEIRS = {"none": (14.2, 8.9), "unigram": (10.6, 7.0), "temporal": (10.7, 6.7)}
PLAIN, FUSED, JOINT = "no LM", "trigram, coverage", "trigram, coverage, CTC"
START = {"lm": 0.5, "coverage": -0.2}
WIDTHS, TUNING_WIDTH = (3, 12, 50, 200), 50
REMEDIES: dict[str, list[dict[str, float]]] = {
    "none": [{}],
    "end constraint": [{"end_margin": margin} for margin in (0, 1, 3)],
    "length bonus": [{"words": -bonus} for bonus in (0.5, 1, 2)],
    "coverage": [{"coverage": -bonus} for bonus in (0.25, 0.5, 1)],
}


class Listening:
    def __init__(self, study: Study) -> None:
        self.study, self.data = study, study.symbols.parents[1] / "an4"
        train, test = (self._transcripts(name) for name in ("train", "test"))
        speakers = sorted({key.split("-")[1] for key in train})[::HELD_OUT]
        dev = {key: text for key, text in train.items() if key.split("-")[1] in speakers}
        sets = {"train": {k: t for k, t in train.items() if k not in dev}, "dev": dev, "test": test}
        self.said = {
            name: dict(list(said.items())[:: len(said) // QUICK_RECORDINGS if study.quick else 1])
            for name, said in sets.items()
        }
        study.stage("audio", self._unpack)
        self.files = {path.stem: path for path in study.path("audio").rglob("*.flac")}
        self.scorer = cache(self._scorer)

    def text(self, split: str) -> Path:
        lines = (f"{key} {text}" for key, text in self.said[split].items())
        return saved(self.study.path(split, ".txt"), lines)

    def audio(self, split: str) -> dict[str, Path]:
        return {key: self.files[key] for key in self.said[split]}

    def minutes(self, smoothing: str) -> float:
        """Of the processor's time, for training."""

        def train() -> float:
            words = saved(self.study.path(f"{smoothing} words"), self.said["train"].values())
            lines = (f"{key} {path}" for key, path in self.audio("train").items())
            settings: dict[str, Any] = {"audio": saved(self.study.path("wav.scp"), lines)}
            settings |= {"smoothing": smoothing} | (QUICK if self.study.quick else {})
            encoding, began = fstlm.learn(words, "char", normalise="none"), time.process_time()
            fstlm.train(self.text("train"), encoding, self.study.path(smoothing), **settings)
            return (time.process_time() - began) / 60

        return self.study.stage(f"train {smoothing}", train)

    def decoded(self, smoothing: str, way: str) -> Outcome:
        def decode() -> Outcome:
            models = {"am": self.scorer(smoothing)}
            if way == PLAIN:
                decoder = fstlm.Decoder(models, ctc=False)
            else:
                decoder = fstlm.Decoder(models | {"lm": self.scorer("lm")}, START, ctc=way == JOINT)
                fstlm.tune(self.audio("dev"), self.text("dev"), decoder, "wer")
            return {"weights": decoder.weights} | {
                n: self._texts(decoder, n) for n in ("dev", "test")
            }

        return self.study.stage(f"{smoothing} {way}", decode)

    def best(self) -> str:
        """The smoothing that is best on the held-out speakers."""
        return min(THEIRS, key=lambda each: self._wer(self.decoded(each, JOINT)["dev"], "dev"))

    def entropy(self, smoothing: str) -> float:
        """The mean, in nats, of the prediction before each unit of the test transcripts."""
        scorer, entropies = self.scorer(smoothing), []
        with open_session(scorer) as reader:
            strings = reader.dictionary.encode_sentences(
                [t.split() for t in self.said["test"].values()]
            )
            prefixes = reader.roots((), list(self.audio("test").values()))
            for place in range(1 + max(map(len, strings))):
                going = [n for n, units in enumerate(strings) if len(units) >= place]
                _, costs = reader.top_units(prefixes[going], len(scorer.encoding.units))
                entropies += (np.exp(-costs) * costs).sum(axis=1).tolist()
                prefixes, _ = reader.read(prefixes, [units[place : place + 1] for units in strings])
        return float(np.mean(entropies))

    def smoothings(self) -> str:
        rows = []
        for smoothing, theirs in THEIRS.items():
            entropy = self.study.stage(f"entropy {smoothing}", partial(self.entropy, smoothing))
            for way, figure in zip((PLAIN, FUSED, JOINT), (*theirs, ""), strict=True):
                found = self.decoded(smoothing, way)
                cer = 100 * jiwer.cer(list(self.said["test"].values()), found["test"])
                dev, test = f"{self._wer(found['dev'], 'dev'):.1f}", self._interval(found["test"])
                rows.append([smoothing, f"{entropy:.2f}", way, dev, test, f"{cer:.1f}", figure])
        return table(["Smoothing", "Entropy", "Decoding", "Dev WER", "WER", "CER", "Theirs"], rows)

    def deletions(self) -> str:
        """The trigram has its tuned weight, and a remedy its best setting at a wide beam."""
        smoothing, widths = self.best(), WIDTHS[:1] if self.study.quick else WIDTHS

        def decode(split: str, width: int, remedy: dict[str, float]) -> list[str]:
            weights = {"lm": self.decoded(smoothing, FUSED)["weights"]["lm"]} | remedy
            margin = weights.pop("end_margin", np.inf)
            models = {"am": self.scorer(smoothing), "lm": self.scorer("lm")}
            decoder = fstlm.Decoder(models, weights, beam=width, end_margin=margin, ctc=False)
            name = " ".join(map(str, ["deletions", split, width, *remedy, *remedy.values()]))
            return self.study.stage(name, partial(self._texts, decoder, split))

        rows, curves, wide = [], {}, min(widths[-1], TUNING_WIDTH)
        for name, choices in REMEDIES.items():
            remedy = min(choices, key=lambda each: self._wer(decode("dev", wide, each), "dev"))
            texts = {width: decode("test", width, remedy) for width in widths}
            deleted = {width: int(self._errors(each)[:, 1].sum()) for width, each in texts.items()}
            curves[name] = [(float(width), float(count), "") for width, count in deleted.items()]
            rows.append([name, *(remedy.values() or [""]), *deleted.values()])
            rows[-1].append(self._interval(texts[widths[-1]]))
        plot(self.study.work / "deletions.png", curves, "Beam", "Words deleted", "x")
        return table(["Remedy", "Setting", *(f"Deleted at {w}" for w in widths), "WER"], rows)

    def rescored(self, models: Sequence[str]) -> list[str]:
        """Each half of the test speakers tunes for the other."""
        keys, said = list(self.said["test"]), self.said["test"]
        read = fstlm.read_lattices(self.data / TASKS["an4"].lattices)
        lattices = {each.key: each.with_source(self.files[each.key]) for each in read}
        scorers = {n: self.scorer(self.best() if n == "am" else n) for n in models}
        halves = [
            [k for k, h in zip(keys, by_speaker(keys), strict=True) if h == n] for n in (0, 1)
        ]
        texts: dict[str, str] = {}
        for dev, test in (halves, halves[::-1]):
            rescorer = fstlm.Rescorer(scorers, dict.fromkeys(models, TASKS["an4"].start["nlm"]))
            meant = saved(self.study.path(" ".join(["meant", *models])), map(said.__getitem__, dev))
            fstlm.tune([lattices[key] for key in dev], meant, rescorer, "wer")
            texts |= {each.key: each.text for each in rescorer.rescore(lattices[k] for k in test)}
        return [texts[key] for key in keys]

    def lattices(self) -> str:
        keys = list(self.said["test"])
        first = Sentences.read(self.data / (TASKS["an4"].first_pass or ""), True)
        systems = {
            "PocketSphinx": list(first.match_to(keys, len(keys), "recordings")),
            "The model's own beam": self.decoded(self.best(), JOINT)["test"],
        }
        for models in (["lm"], ["am", "lm"]):
            name = f"Lattices, {' and '.join(models)}"
            systems[name] = self.study.stage(name, partial(self.rescored, models))
        both, meant = (
            systems["Lattices, am and lm"],
            saved(self.study.path("meant"), self.said["test"].values()),
        )
        rows = []
        for name, texts in systems.items():
            p = fstlm.evaluate(both, meant, "wer", baseline=texts).p
            rows.append([name, self._interval(texts), "" if texts is both else f"{p:.3f}"])
        return table(["System", "WER", "p that am and lm are no better"], rows)

    def _transcripts(self, name: str) -> dict[str, str]:
        lines = Sentences.read(self.data / f"an4_{name}.transcription", None)
        return dict(zip(lines.keys or (), lines.texts, strict=True))

    def _unpack(self) -> None:
        for name in ("train", "test"):
            with tarfile.open(self.data / f"audio-{name}.tar") as archive:
                archive.extractall(self.study.path("audio"), filter="data")

    def _scorer(self, name: str) -> fstlm.Scorer:
        if name == "lm":
            return fstlm.estimate(saved(self.study.path("lm", ".txt"), self.said["train"].values()))
        if name in THEIRS:
            self.minutes(name)
        return fstlm.load_scorer(self.study.path(name))

    def _texts(self, decoder: fstlm.Decoder, split: str) -> list[str]:
        return [result.text for result in decoder.decode(self.audio(split))]

    def _errors(self, texts: Sequence[str], split: str = "test") -> Any:
        pairs = zip(texts, self.said[split].values(), strict=True)
        return np.concatenate([Wer().statistics([text], [meant]) for text, meant in pairs])

    def _wer(self, texts: Sequence[str], split: str) -> float:
        return float(Wer().score(self._errors(texts, split).sum(axis=0)))

    def _interval(self, texts: Sequence[str]) -> str:
        """The WER, and the middle 95% of it over resampled sets of recordings."""
        errors = self._errors(texts)
        drawn = np.random.default_rng(0).choice(errors, (2000, len(errors)))
        low, high = np.percentile(Wer().score(drawn.sum(axis=1)), [2.5, 97.5])
        return f"{self._wer(texts, 'test'):.1f} ({low:.1f} to {high:.1f})"


def main(study: Study) -> str:
    work = Listening(study)
    parts = [work.smoothings(), work.deletions(), work.lattices()]
    parts.append(f"Training took {sum(map(work.minutes, THEIRS)):.0f} minutes of processor time.")
    longest = max(work.said["test"], key=lambda key: len(work.said["test"][key].split()))
    decoder = fstlm.Decoder(work.scorer(work.best()))
    draw_decoding(decoder, work.files[longest], study.work / "attention.png")
    return saved(study.work / "listening.md", parts).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("listening")))
