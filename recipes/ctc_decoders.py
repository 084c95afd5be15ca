"""The CTC decoders that the recipe compares, and how each is tuned."""

import itertools
import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import fstlm
from recipes.ctc_data import Corpus, Emissions, Texts, Weights
from recipes.running import run

Decode = Callable[[Emissions], Texts]

BLANK = "<pad>"
SEPARATOR = "|"


class Decoder(ABC):
    """A decoder for one test set.

    Attributes:
        name: its name in the tables.
        beam: the beam at which it is compared, or None for its own default.
        other_beams: further beams for the plot.
    """

    name: str
    beam: float | None = None
    other_beams: tuple[float, ...] = ()

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    @abstractmethod
    def load(self, weights: Weights, beam: Any) -> Decode:
        """Load the models, and return the function that is timed."""

    def tune(self) -> list[Weights]:
        """Return the weights that are best on each half."""
        return [{}, {}]

    def folds(self) -> list[tuple[Weights, Emissions]]:
        """Pair each half's recordings with the weights that were tuned on the other half."""
        return list(zip(reversed(self.tune()), self.corpus.halves, strict=True))


class Greedy(Decoder):
    """The likeliest label of each frame, with no language model."""

    name = "Greedy"

    def load(self, weights: Weights, beam: None) -> Decode:
        written = {SEPARATOR: " "} | {name: "" for name in self.corpus.labels if len(name) > 1}
        letters = np.array([written.get(name, name) for name in self.corpus.labels], object)

        def decode(frames: NDArray[np.float32]) -> str:
            best = frames.argmax(axis=1)
            is_new = np.diff(best, prepend=-1) != 0
            return " ".join("".join(letters[best[is_new]]).split())

        return _for_each(decode)


class Fstlm(Decoder):
    """A Transcriber with the trigram, tuned by `fstlm.tune`. Its beam is `--ctc-beam`."""

    name = "fstlm"
    other_beams: tuple[float, ...] = 4, 8, 16

    def transcriber(self, weights: Weights | None, **options: Any) -> fstlm.Transcriber:
        models = {"trigram": self.corpus.ngram, **options.pop("models", {})}
        return fstlm.Transcriber(models, weights, symbols=self.corpus.labels, **options)

    def load(self, weights: Weights, beam: float | None, **options: Any) -> Decode:
        transcriber = self.transcriber(weights, ctc_beam=beam, **options)
        return lambda emissions: {each.key: each.text for each in transcriber.decode(emissions)}

    def tune(self, stage: str = "tuned-fstlm", **options: Any) -> list[Weights]:
        def tune_on(half: Emissions) -> Weights:
            references = self.corpus.reference_file(half)
            return fstlm.tune(half, references, self.transcriber(None, **options), "wer")

        return self.corpus.stage(stage, lambda: list(map(tune_on, self.corpus.halves)))


class NarrowFstlm(Fstlm):
    """The same with a narrower beam, which is enough when no lattice is wanted."""

    name = "fstlm, narrow beam"
    other_beams = ()

    def load(self, weights: Weights, beam: float | None, **options: Any) -> Decode:
        return super().load(weights, 4 + 5 * weights["trigram"], **options)


class UntunedFstlm(Fstlm):
    """The same with the default weights."""

    name = "fstlm, untuned"
    other_beams = ()

    def folds(self) -> list[tuple[Weights, Emissions]]:
        return [({}, half) for half in self.corpus.halves]


class Peer(Decoder):
    """A decoder that is tuned by hill climbing on a grid of weights.

    Attributes:
        grid: the values to try for each weight. The climb starts from the middle ones.
        tuning_beam: the beam while tuning, which is narrower to save time.
        tuning_stage: the name under which the tuned weights are kept.
    """

    grid: ClassVar[Mapping[str, Sequence[float]]]
    tuning_beam: int
    tuning_stage: str

    def tune(self) -> list[Weights]:
        @cache  # the two climbs mostly visit the same points
        def errors_by_half(values: tuple[float, ...]) -> list[int]:
            decode = self.load(dict(zip(self.grid, values, strict=True)), self.tuning_beam)
            texts = decode(self.corpus.emissions)
            return [self.corpus.errors(texts, half) for half in self.corpus.halves]

        def tune_on(side: int) -> Weights:
            best = climb(list(self.grid.values()), lambda values: errors_by_half(values)[side])
            return dict(zip(self.grid, best, strict=True))

        return self.corpus.stage(self.tuning_stage, lambda: [tune_on(0), tune_on(1)])


def climb(
    axes: Sequence[Sequence[float]], loss: Callable[[tuple[float, ...]], float]
) -> tuple[float, ...]:
    """Return a point of a grid that no neighbour beats, by steepest descent from the middle.

    A neighbour is a step along one axis, or along the first two together: a heavier language model
    needs a larger word bonus.
    """
    steps = np.eye(len(axes), dtype=int)
    steps = np.vstack((steps, steps[:2].sum(axis=0)))
    sizes = np.array([len(axis) for axis in axes])

    def values(point: NDArray[np.int64]) -> tuple[float, ...]:
        return tuple(axis[index] for axis, index in zip(axes, point, strict=True))

    point = sizes // 2
    while True:
        neighbours = np.clip(point + np.vstack((steps, -steps)), 0, sizes - 1)
        best = min([point, *neighbours], key=lambda each: loss(values(each)))
        if best is point:
            return values(point)
        point = best


class CtcBeamDecoder(Peer):
    """ctc-beam-decoder, a C++ copy of pyctcdecode. Its beam is `beam_width`."""

    name = "ctc-beam-decoder"
    beam = 100
    other_beams: tuple[float, ...] = 5, 20, 400
    tuning_beam = 25
    tuning_stage = "tuned-pyctcdecode"
    grid: ClassVar = {
        "alpha": (0.0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0, 1.3),
        "beta": (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0),
        "unk_score_offset": (-30.0, -20.0, -10.0, -5.0, -2.5, -1.0, 0.0),
    }
    _latest: tuple[Weights, Any] | None = None  # new weights mean loading the model again

    def build(self, weights: Weights) -> Any:
        from ctc_beam_decoder import build_ctcdecoder

        return build_ctcdecoder(*self.arguments(), **weights)

    def arguments(self) -> tuple[list[str], str, list[str]]:
        """Return the labels, the model's path and its unigrams."""
        return self.corpus.labels, kenlm_path(self.corpus.arpa), self.corpus.words

    def load(self, weights: Weights, beam: int) -> Decode:
        if self._latest is None or self._latest[0] != weights:
            self._latest = weights, self.build(weights)
        _, decoder = self._latest
        return _for_each(lambda frames: decoder.decode(frames, beam))


class CtcBeamDecoderWithUnknown(CtcBeamDecoder):
    """The same, after `<unk>` has been added to a trigram that lacks it."""

    name = "ctc-beam-decoder, `<unk>` added"
    tuning_stage = "tuned-pyctcdecode-unk"

    def arguments(self) -> tuple[list[str], str, list[str]]:
        return self.corpus.labels, kenlm_path(self.corpus.arpa_with_unknown), self.corpus.words


class Pyctcdecode(CtcBeamDecoder):
    """pyctcdecode, with the weights that were tuned with its C++ copy."""

    name = "pyctcdecode"
    other_beams: tuple[float, ...] = 5, 20

    def build(self, weights: Weights) -> Any:
        from pyctcdecode import build_ctcdecoder

        return build_ctcdecoder(*self.arguments(), **weights)

    def tune(self) -> list[Weights]:
        return CtcBeamDecoder(self.corpus).tune()


class DropIn(Pyctcdecode):
    """The program for pyctcdecode with only its import changed, so with that one's weights."""

    name = "`fstlm.ctc`, pyctcdecode's weights"
    other_beams = ()

    def build(self, weights: Weights) -> Any:
        from fstlm.ctc import build_ctcdecoder

        arguments: Any = weights
        return build_ctcdecoder(*self.arguments(), **arguments)


class Flashlight(Peer):
    """flashlight's LexiconDecoder, which torchaudio uses. Its beam is `beam_size`."""

    name = "flashlight"
    beam = 200
    other_beams = 10, 50, 1000
    tuning_beam = 50
    tuning_stage = "tuned-flashlight"
    grid: ClassVar = {
        "lm_weight": (0.1, 0.2, 0.4, 0.7, 1.0, 1.4, 1.8, 2.3, 2.8, 3.4, 4.0),  # for base 10
        "word_score": (-4.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.0),
        "sil_score": (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0),
    }
    # Faster than torchaudio's defaults, which are all the labels and a threshold of 50.
    pruning: ClassVar = {"beam_size_token": 10, "beam_threshold": 15}

    @cached_property
    def _models(self) -> tuple[Any, Any, Any]:
        """The dictionary of words, the trigram, and the trie of spellings with its look-ahead."""
        from flashlight.lib.text.decoder import SmearingMode, Trie
        from flashlight.lib.text.decoder.kenlm import KenLM
        from flashlight.lib.text.dictionary import Dictionary

        columns = {name: column for column, name in enumerate(self.corpus.labels)}
        dictionary = Dictionary(self.corpus.words)
        model = KenLM(kenlm_path(self.corpus.arpa), dictionary)
        start = model.start(False)
        trie = Trie(len(columns), columns[SEPARATOR])
        for word_id, word in enumerate(self.corpus.words):
            if set(word) <= columns.keys():
                spelling = [columns[letter] for letter in itertools.chain(word, SEPARATOR)]
                trie.insert(spelling, word_id, model.score(start, word_id)[1])
        trie.smear(SmearingMode.MAX)
        return dictionary, model, trie

    def load(self, weights: Weights, beam: int) -> Decode:
        from flashlight.lib.text.decoder import CriterionType, LexiconDecoder, LexiconDecoderOptions

        dictionary, model, trie = self._models
        options = LexiconDecoderOptions(
            beam_size=beam,
            unk_score=-math.inf,
            log_add=False,
            criterion_type=CriterionType.CTC,
            **self.pruning,
            **weights,
        )
        labels = self.corpus.labels
        special = labels.index(SEPARATOR), labels.index(BLANK), dictionary.get_index("<unk>")
        decoder = LexiconDecoder(options, trie, model, *special, [], False)
        # A word ends only at a separator, so the last one needs a frame for it.
        last_frame = np.where(np.array([labels]) == SEPARATOR, 0, -30).astype(np.float32)

        def decode(frames: NDArray[np.float32]) -> str:
            frames = np.concatenate((frames, last_frame))
            results = decoder.decode(frames.ctypes.data, *frames.shape)
            word_ids = results[0].words if results else []
            return " ".join(dictionary.get_entry(word_id) for word_id in word_ids if word_id >= 0)

        return _for_each(decode)


def kenlm_path(arpa: Path) -> str:
    """Return a KenLM binary of the model if one can be had, since it loads faster, or the ARPA."""
    binary = arpa.with_suffix(".bin")
    if not binary.exists() and shutil.which("build_binary"):
        run("build_binary", arpa, binary)
    return str(binary if binary.exists() else arpa)


def _for_each(decode: Callable[[NDArray[np.float32]], str]) -> Decode:
    return lambda emissions: {key: decode(frames) for key, frames in emissions.items()}
