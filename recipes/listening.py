"""Listen, Attend and Spell on AN4: label smoothing, LM fusion, and PocketSphinx's lattices.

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
from recipes.running import Outcome, Study, table, write_lines
from recipes.speech import TASKS, an4_speaker

AN4 = TASKS["an4"]
DEV_SPEAKER_STRIDE = 8  # every 8th training speaker is held out for tuning
QUICK_TRAINING = {"cells": 8, "epochs": 1}
QUICK_RECORDINGS = 8
BOOTSTRAP_SAMPLES = 2000
DELETIONS = 1  # the column of Wer.statistics

# Each smoothing's WER on WSJ's eval92 in Chorowski and Jaitly (2016), without and with an LM.
PAPER_WER = {"none": (14.2, 8.9), "unigram": (10.6, 7.0), "temporal": (10.7, 6.7)}
SMOOTHINGS = list(PAPER_WER)

# The ways of decoding.
NO_LM = "no LM"
WITH_LM = "trigram, coverage"
WITH_LM_AND_CTC = "trigram, coverage, CTC"
START_WEIGHTS = {"lm": 0.5, "coverage": -0.2}

# Remedies for the deletions that an LM causes at a wide beam, each with the settings to try.
BEAM_WIDTHS = (3, 12, 50, 200)
TUNING_WIDTH = 50
REMEDIES: dict[str, list[dict[str, float]]] = {
    "none": [{}],
    "end constraint": [{"end_margin": margin} for margin in (0, 1, 3)],
    "length bonus": [{"words": -bonus} for bonus in (0.5, 1, 2)],
    "coverage": [{"coverage": -bonus} for bonus in (0.25, 0.5, 1)],
}


class Listening:
    """The recipe's stages. A `split` is "train", "dev" or "test". Each smoothing has a model."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.data = study.symbols.parents[1] / "an4"
        self.transcripts = self._split_transcripts()
        study.stage("audio", self._unpack_audio)
        self.files = {path.stem: path for path in study.path("audio").rglob("*.flac")}
        self.scorer = cache(self._load_scorer)

    def write_text(self, split: str) -> Path:
        """Write a split's transcripts as a Kaldi `text` file, and return its path."""
        lines = (f"{key} {text}" for key, text in self.transcripts[split].items())
        return write_lines(self.study.path(split, ".txt"), lines)

    def audio(self, split: str) -> dict[str, Path]:
        """Return a split's audio files by key."""
        return {key: self.files[key] for key in self.transcripts[split]}

    def references(self, split: str) -> list[str]:
        return list(self.transcripts[split].values())

    def train(self, smoothing: str) -> float:
        """Train a model unless that is done, and return the CPU minutes that its training took."""
        study = self.study

        def compute() -> float:
            words = write_lines(study.path(f"{smoothing} words"), self.references("train"))
            encoding = fstlm.learn(words, "char", normalise="none")
            scp_lines = (f"{key} {path}" for key, path in self.audio("train").items())
            wav_scp = write_lines(study.path("wav.scp"), scp_lines)
            settings: dict[str, Any] = {"audio": wav_scp, "smoothing": smoothing}
            if study.quick:
                settings |= QUICK_TRAINING
            started = time.process_time()
            fstlm.train(self.write_text("train"), encoding, study.path(smoothing), **settings)
            return (time.process_time() - started) / 60

        return study.stage(f"train {smoothing}", compute)

    def decode(self, smoothing: str, decoding: str) -> Outcome:
        """Transcribe the dev and test recordings. With an LM, tune the weights on dev first."""

        def compute() -> Outcome:
            models = {"am": self.scorer(smoothing)}
            if decoding == NO_LM:
                decoder = fstlm.Decoder(models, ctc=False)
            else:
                models["lm"] = self.scorer("lm")
                decoder = fstlm.Decoder(models, START_WEIGHTS, ctc=decoding == WITH_LM_AND_CTC)
                fstlm.tune(self.audio("dev"), self.write_text("dev"), decoder, "wer")
            return {
                "weights": decoder.weights,
                "dev": self._transcribe(decoder, "dev"),
                "test": self._transcribe(decoder, "test"),
            }

        return self.study.stage(f"{smoothing} {decoding}", compute)

    def best_smoothing(self) -> str:
        """Return the smoothing with the lowest WER on the held-out speakers."""

        def dev_wer(smoothing: str) -> float:
            return self._wer(self.decode(smoothing, WITH_LM_AND_CTC)["dev"], "dev")

        return min(SMOOTHINGS, key=dev_wer)

    def mean_entropy(self, smoothing: str) -> float:
        """Return the mean entropy, in nats, of the prediction for each unit of the test set."""
        scorer = self.scorer(smoothing)
        sentences = [text.split() for text in self.references("test")]
        entropies = []
        with open_session(scorer) as session:
            strings = session.dictionary.encode_sentences(sentences)
            prefixes = session.roots((), list(self.audio("test").values()))
            for position in range(1 + max(map(len, strings))):
                unfinished = [row for row, units in enumerate(strings) if len(units) >= position]
                _, costs = session.top_units(prefixes[unfinished], len(scorer.encoding.units))
                entropies += (np.exp(-costs) * costs).sum(axis=1).tolist()
                next_units = [units[position : position + 1] for units in strings]
                prefixes, _ = session.read(prefixes, next_units)
        return float(np.mean(entropies))

    def smoothing_table(self) -> str:
        """Compare the smoothings, under each way of decoding, with the paper's results."""
        rows = []
        for smoothing, (paper_without_lm, paper_with_lm) in PAPER_WER.items():
            measure = partial(self.mean_entropy, smoothing)
            entropy = self.study.stage(f"entropy {smoothing}", measure)
            paper = {NO_LM: paper_without_lm, WITH_LM: paper_with_lm, WITH_LM_AND_CTC: ""}
            for decoding, paper_wer in paper.items():
                outcome = self.decode(smoothing, decoding)
                dev_wer = self._wer(outcome["dev"], "dev")
                test_wer = self._test_wer_with_interval(outcome["test"])
                cer = 100 * jiwer.cer(self.references("test"), outcome["test"])
                error_rates = f"{dev_wer:.1f}", test_wer, f"{cer:.1f}"
                rows.append([smoothing, f"{entropy:.2f}", decoding, *error_rates, paper_wer])
        return table(["Smoothing", "Entropy", "Decoding", "Dev WER", "WER", "CER", "Theirs"], rows)

    def deletion_table(self) -> str:
        """Tabulate and plot the words deleted at each beam width, for each remedy.

        The trigram has its tuned weight, and each remedy its best setting on dev at a wide beam.
        """
        smoothing = self.best_smoothing()
        widths = BEAM_WIDTHS[:1] if self.study.quick else BEAM_WIDTHS
        lm_weight = self.decode(smoothing, WITH_LM)["weights"]["lm"]

        def transcribe(split: str, width: int, remedy: dict[str, float]) -> list[str]:
            weights = {"lm": lm_weight} | remedy
            margin = weights.pop("end_margin", np.inf)
            models = {"am": self.scorer(smoothing), "lm": self.scorer("lm")}
            decoder = fstlm.Decoder(models, weights, beam=width, end_margin=margin, ctc=False)
            name = " ".join(map(str, ["deletions", split, width, *remedy, *remedy.values()]))
            return self.study.stage(name, partial(self._transcribe, decoder, split))

        def dev_wer(remedy: dict[str, float]) -> float:
            return self._wer(transcribe("dev", min(widths[-1], TUNING_WIDTH), remedy), "dev")

        rows = []
        curves = {}
        for name, choices in REMEDIES.items():
            remedy = min(choices, key=dev_wer)
            outputs = [transcribe("test", width, remedy) for width in widths]
            deleted = [int(self._error_counts(texts)[:, DELETIONS].sum()) for texts in outputs]
            curves[name] = [(float(x), float(y), "") for x, y in zip(widths, deleted, strict=True)]
            setting = next(iter(remedy.values()), "")
            rows.append([name, setting, *deleted, self._test_wer_with_interval(outputs[-1])])
        plot(self.study.work / "deletions.png", curves, "Beam", "Words deleted", log_axes="x")
        headers = [f"Deleted at {width}" for width in widths]
        return table(["Remedy", "Setting", *headers, "WER"], rows)

    def rescore(self, models: Sequence[str]) -> list[str]:
        """Rescore PocketSphinx's lattices. Each half of the test speakers tunes for the other."""
        transcripts = self.transcripts["test"]
        keys = list(transcripts)
        lattices = {
            lattice.key: lattice.with_source(self.files[lattice.key])
            for lattice in fstlm.read_lattices(self.data / AN4.lattices)
        }
        scorers = {
            name: self.scorer(self.best_smoothing() if name == "am" else name) for name in models
        }
        halves = [[keys[index] for index in half] for half in AN4.halves(keys)]
        texts = {}
        for dev, test in (halves, halves[::-1]):
            rescorer = fstlm.Rescorer(scorers, dict.fromkeys(models, AN4.start["nlm"]))
            path = self.study.path(" ".join(["references", *models]))
            references = write_lines(path, [transcripts[key] for key in dev])
            fstlm.tune([lattices[key] for key in dev], references, rescorer, "wer")
            for result in rescorer.rescore(lattices[key] for key in test):
                texts[result.key] = result.text
        return [texts[key] for key in keys]

    def lattice_table(self) -> str:
        """Compare rescoring with PocketSphinx alone and with the model's beam search."""
        keys = list(self.transcripts["test"])
        first_pass = Sentences.read(self.data / (AN4.first_pass or ""), True)
        systems = {
            "PocketSphinx": list(first_pass.match_to(keys, len(keys), "recordings")),
            "The model's own beam": self.decode(self.best_smoothing(), WITH_LM_AND_CTC)["test"],
        }
        for models in (["lm"], ["am", "lm"]):
            name = f"Lattices, {' and '.join(models)}"
            systems[name] = self.study.stage(name, partial(self.rescore, models))
        both = systems["Lattices, am and lm"]
        references = write_lines(self.study.path("references"), self.references("test"))
        rows = []
        for name, texts in systems.items():
            comparison = fstlm.evaluate(both, references, "wer", baseline=texts)
            p_value = "" if texts is both else f"{comparison.p:.3f}"
            rows.append([name, self._test_wer_with_interval(texts), p_value])
        return table(["System", "WER", "p that am and lm are no better"], rows)

    def _split_transcripts(self) -> dict[str, dict[str, str]]:
        """Return each split's transcripts by key. The dev split is some of AN4's training set."""
        training = self._read_transcripts("train")
        dev_speakers = sorted(set(map(an4_speaker, training)))[::DEV_SPEAKER_STRIDE]
        dev = {key: text for key, text in training.items() if an4_speaker(key) in dev_speakers}
        splits = {
            "train": {key: text for key, text in training.items() if key not in dev},
            "dev": dev,
            "test": self._read_transcripts("test"),
        }
        if self.study.quick:
            for name, transcripts in splits.items():
                stride = len(transcripts) // QUICK_RECORDINGS
                splits[name] = dict(list(transcripts.items())[::stride])
        return splits

    def _read_transcripts(self, name: str) -> dict[str, str]:
        sentences = Sentences.read(self.data / f"an4_{name}.transcription", None)
        return dict(zip(sentences.keys or (), sentences.texts, strict=True))

    def _unpack_audio(self) -> None:
        for name in ("train", "test"):
            with tarfile.open(self.data / f"audio-{name}.tar") as archive:
                archive.extractall(self.study.path("audio"), filter="data")

    def _load_scorer(self, name: str) -> fstlm.Scorer:
        """Load the trigram ("lm") or a smoothing's model, training it first if need be."""
        if name == "lm":
            return fstlm.estimate(
                write_lines(self.study.path("lm", ".txt"), self.references("train"))
            )
        self.train(name)
        return fstlm.load_scorer(self.study.path(name))

    def _transcribe(self, decoder: fstlm.Decoder, split: str) -> list[str]:
        return [result.text for result in decoder.decode(self.audio(split))]

    def _error_counts(self, texts: Sequence[str], split: str = "test") -> Any:
        """Return a row of WER statistics for each recording of a split."""
        pairs = zip(texts, self.references(split), strict=True)
        return np.concatenate([Wer().statistics([text], [reference]) for text, reference in pairs])

    def _wer(self, texts: Sequence[str], split: str) -> float:
        return float(Wer().score(self._error_counts(texts, split).sum(axis=0)))

    def _test_wer_with_interval(self, texts: Sequence[str]) -> str:
        """Return a table cell with the WER and its 95% bootstrap interval over recordings."""
        counts = self._error_counts(texts)
        samples = np.random.default_rng(0).choice(counts, (BOOTSTRAP_SAMPLES, len(counts)))
        low, high = np.percentile(Wer().score(samples.sum(axis=1)), [2.5, 97.5])
        return f"{self._wer(texts, 'test'):.1f} ({low:.1f} to {high:.1f})"


def main(study: Study) -> str:
    """Run the recipe, write listening.md and the plots, and return the text."""
    recipe = Listening(study)
    parts = [recipe.smoothing_table(), recipe.deletion_table(), recipe.lattice_table()]
    minutes = sum(map(recipe.train, SMOOTHINGS))
    parts.append(f"Training took {minutes:.0f} minutes of processor time.")

    transcripts = recipe.transcripts["test"]
    longest = max(transcripts, key=lambda key: len(transcripts[key].split()))
    decoder = fstlm.Decoder(recipe.scorer(recipe.best_smoothing()))
    draw_decoding(decoder, recipe.files[longest], study.work / "attention.png")
    return write_lines(study.work / "listening.md", parts).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("listening")))
