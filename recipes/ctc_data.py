"""The test sets of the CTC recipe, their halves and their language models."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

import fstlm
from fstlm.files import read_lines
from fstlm.formats.ctc_vocabulary import read_ctc_labels
from fstlm.metrics.evaluation import Evaluation
from fstlm.ngram.model import NgramModel
from recipes.running import cached, write_lines

FRAMES_A_SECOND = 50
ADDED_UNKNOWN = "-7\t<unk>\t0"  # about the log10 probability of a large trigram's rarest words

Emissions = dict[str, NDArray[np.float32]]  # by key
Texts = dict[str, str]  # by key
Weights = dict[str, float]
Outcome = Mapping[str, Any]  # the `texts` by key, and the CPU `seconds`


@dataclass(frozen=True)
class Corpus:
    """A test set, and the folder in which its finished stages are kept.

    Attributes:
        folder: has `emissions.npz`, `vocab.json`, `text`, and a trigram or the text to make one.
        work: the folder for this set's results.
    """

    folder: Path
    work: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def labels(self) -> list[str]:
        return read_ctc_labels(self.folder / "vocab.json")

    @cached_property
    def references(self) -> Texts:
        pairs = (line.split(maxsplit=1) for line in read_lines(self.folder / "text"))
        return dict(pairs)

    @cached_property
    def emissions(self) -> Emissions:
        with np.load(self.folder / "emissions.npz") as arrays:
            return {key: arrays[key].astype(np.float32) for key in self.references}

    @cached_property
    def halves(self) -> list[Emissions]:
        """The recordings on the odd lines of the transcripts, and those on the even lines."""
        pairs = list(self.emissions.items())
        return [dict(pairs[0::2]), dict(pairs[1::2])]

    @property
    def audio_seconds(self) -> float:
        return sum(map(len, self.emissions.values())) / FRAMES_A_SECOND

    @property
    def training_text(self) -> Path | None:
        """The in-domain text, if the set has any."""
        return next(self.folder.glob("lm-train.txt*"), None)

    @cached_property
    def arpa(self) -> Path:
        """The set's trigram as a plain ARPA file, estimated from its text if it has no model."""
        path = self.work / "trigram.arpa"
        if not path.exists():
            if self.training_text:
                fstlm.estimate(self.training_text).save(path)
            else:
                write_lines(path, read_lines(next(self.folder.glob("*.arpa*"))))
        return path

    @cached_property
    def arpa_with_unknown(self) -> Path:
        """The trigram with an entry for `<unk>`. Without one, KenLM gives an OOV word 10⁻¹⁰⁰."""
        path = self.work / "trigram-unk.arpa"
        if not path.exists():
            if any("\t<unk>" in line for line in read_lines(self.arpa)):
                path.symlink_to(self.arpa.name)
            else:
                write_lines(path, map(_with_unknown, read_lines(self.arpa)))
        return path

    @property
    def lacks_unknown(self) -> bool:
        return not self.arpa_with_unknown.is_symlink()

    @cached_property
    def ngram(self) -> Path:
        """The trigram in fstlm's memory-mapped form."""
        path = self.work / "trigram.ngram"
        if not path.exists():
            NgramModel.load(self.arpa).save(path)
        return path

    @cached_property
    def words(self) -> list[str]:
        """The trigram's words, including `<s>`, `</s>` and `<unk>`."""
        return NgramModel.load(self.ngram).words

    def stage(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return what `compute` gives, which is kept as JSON and not computed again."""
        return cached(self.work / f"{name}.json", compute)

    def reference_file(self, keys: Iterable[str]) -> Path:
        """Write the keyed transcripts of some recordings, in place of the last ones."""
        lines = [f"{key} {self.references[key]}" for key in keys]
        return write_lines(self.work / "references", lines)

    def errors(self, texts: Texts, keys: Iterable[str]) -> int:
        """Count the word errors in some of the recordings."""
        return sum(
            Levenshtein.distance(self.references[key].split(), texts[key].split()) for key in keys
        )

    def evaluate(self, texts: Texts, baseline: Texts | None = None) -> Evaluation:
        """Return the WER of some recordings, with the p-value of being better than any baseline."""

        def keyed(system: Texts) -> list[str]:
            return [f"{key} {system[key]}" for key in texts]

        references = self.reference_file(texts)
        compared = baseline and keyed(baseline)
        return fstlm.evaluate(keyed(texts), references, "wer", baseline=compared, keyed=True)

    def lists(self, name: str) -> dict[str, list[str]]:
        """Read a file that has a key and then words on each line, between tabs."""
        rows = (line.split("\t") for line in read_lines(self.folder / name))
        return {key: words for key, *words in rows}


def _with_unknown(line: str) -> str:
    """Return a line of an ARPA file, changed as adding `<unk>` requires."""
    if line.startswith("ngram 1="):
        return f"ngram 1={int(line.partition('=')[2]) + 1}"
    return f"{line}\n{ADDED_UNKNOWN}" if line == "\\1-grams:" else line


def timed(decode: Callable[[], Texts], min_seconds: float = 0) -> Outcome:
    """Return the `texts`, and the mean CPU `seconds` of as many runs as fill `min_seconds`."""
    began = time.process_time()
    texts = decode()
    runs = 1
    while time.process_time() - began < min_seconds:
        decode()
        runs += 1
    return {"texts": texts, "seconds": (time.process_time() - began) / runs}


def pooled(parts: Iterable[Outcome]) -> dict[str, Any]:
    """Join the `texts` of several parts of a test set, and add up their `seconds`."""
    texts: Texts = {}
    seconds = 0.0
    for part in parts:
        texts |= part["texts"]
        seconds += part["seconds"]
    return {"texts": texts, "seconds": seconds}
