"""The first pass of transcription, from audio or CTC emissions to a lattice."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from fstlm.errors import InputError
from fstlm.formats.emissions import StoredArray
from fstlm.formats.recordings import Recording
from fstlm.lattice.constructors import lattice_of_hypotheses
from fstlm.lattice.graph import CTC, WORDS, Weights
from fstlm.lattice.hypothesis import Hypothesis, Result
from fstlm.lattice.lattice import Lattice
from fstlm.scorers.hf.acoustic import CtcModel, WhisperModel
from fstlm.search import defaults
from fstlm.search.ctc.search import CtcSearch
from fstlm.search.hotwords import HOTWORDS, Hotwords, add_hotword_costs

WHISPER = "am"  # the name of Whisper's score


class Recogniser(Protocol):
    """A first pass in two steps: the acoustic model, which needs no weights, and then a search.

    Attributes:
        acoustic_name: the name of the acoustic model's score.
        lm_name: the name of the score of the n-gram model that guides the search, if one does.
    """

    acoustic_name: str
    lm_name: str | None

    def default_weights(self, rescoring_names: Sequence[str]) -> dict[str, float]:
        """Return the default weights of the first pass's scores and of the rescoring models'."""

    def first_pass_weights(self, weights: Weights, rescoring_names: Sequence[str]) -> Weights:
        """Return the weights to search with, given those of the whole system."""

    def run_acoustic_model(self, recording: Recording) -> Any:
        """Return the acoustic model's output for a recording."""

    def search(
        self, key: str, output: Any, weights: Weights, hotwords: Hotwords | None, best_only: bool
    ) -> Lattice | Result:
        """Make a lattice from the acoustic model's output. With `best_only`, a Result will do."""

    def seconds_in(self, output: Any) -> float:
        """Return the duration of the audio that an output is of, or 0 if that is unknown."""


class CtcRecogniser:
    """The CTC search, with any model that computes the emissions.

    Args:
        search: the search, with its labels and any n-gram model.
        frame_shift: the time from one frame to the next, in seconds.
        model: the acoustic model, or None if the emissions are given.
        lm_defaults: weights that replace the search's defaults.
    """

    acoustic_name = CTC

    def __init__(
        self, search: CtcSearch, frame_shift: float, model: CtcModel | None, lm_defaults: Weights
    ) -> None:
        self.lm_name = search.lm_name
        self._model = model
        self._search = search
        self._frame_shift = frame_shift
        self._defaults = search.weights(lm_defaults)
        # Loading the compiled kernels is then in no timing, and a bad frame shift fails at once.
        one_frame = np.eye(1, search.labels.columns, search.labels.blank)
        search.decode("", one_frame, frame_shift=frame_shift)

    def default_weights(self, rescoring_names: Sequence[str]) -> dict[str, float]:
        weights = dict(self._defaults)
        word_penalty = weights.pop(WORDS)
        if rescoring_names:
            share = defaults.CTC_RESCORING_WEIGHT / len(rescoring_names)
            weights |= dict.fromkeys(rescoring_names, share)
            word_penalty += defaults.CTC_RESCORING_WORD_PENALTY
        return weights | {WORDS: word_penalty}

    def first_pass_weights(self, weights: Weights, rescoring_names: Sequence[str]) -> Weights:
        """Return the weights to search with, given those of the whole system.

        The n-gram stands in for all the models, and takes their weight, so that the lattice is
        centred on the paths that they will prefer. With no n-gram, a word penalty offsets nothing.
        """
        own = self._search.weights(weights, HOTWORDS in weights)
        if not rescoring_names:
            return own
        if self.lm_name is None:
            return own | {WORDS: 0.0}
        rescoring_weight = max(0, sum(weights[name] for name in rescoring_names))
        return own | {self.lm_name: weights[self.lm_name] + rescoring_weight}

    def run_acoustic_model(self, recording: Recording) -> Any:
        if self._model is None:
            raise InputError("is audio, and no acoustic model is given; add --model hf:NAME")
        return self._model.emissions(recording)

    def search(
        self, key: str, output: Any, weights: Weights, hotwords: Hotwords | None, best_only: bool
    ) -> Lattice | Result:
        if best_only:
            best = self._search.best_hypothesis(output, weights, hotwords, self._frame_shift)
            return Result(key, [best])
        return self._search.decode(key, output, weights, hotwords, self._frame_shift)

    def seconds_in(self, output: Any) -> float:
        return np.size(output) / self._search.labels.columns * self._frame_shift


class WhisperRecogniser:
    """Whisper's beam search, whose final strings become a prefix tree with no times."""

    acoustic_name = WHISPER
    lm_name: str | None = None

    def __init__(self, model: WhisperModel, beam: int) -> None:
        self._model = model
        self._beam = beam

    def default_weights(self, rescoring_names: Sequence[str]) -> dict[str, float]:
        if not rescoring_names:
            return {WHISPER: 1.0, WORDS: 0.0}
        share = defaults.WHISPER_RESCORING_WEIGHT / len(rescoring_names)
        weights = {WHISPER: 1.0, **dict.fromkeys(rescoring_names, share)}
        return weights | {WORDS: defaults.WHISPER_RESCORING_WORD_PENALTY}

    def first_pass_weights(self, weights: Weights, rescoring_names: Sequence[str]) -> Weights:
        return {name: weight for name, weight in weights.items() if name not in rescoring_names}

    def run_acoustic_model(self, recording: Recording) -> Any:
        return self._model.nbest(recording, self._beam)

    def search(
        self, key: str, output: Any, weights: Weights, hotwords: Hotwords | None, best_only: bool
    ) -> Lattice:
        if not isinstance(output, Mapping):
            raise InputError("is CTC emissions, and Whisper takes only audio")
        hypotheses = [
            Hypothesis(tuple(text.split()), cost, {WHISPER: cost}) for text, cost in output.items()
        ]
        lattice = lattice_of_hypotheses(key, hypotheses, {})
        if hotwords is not None:
            lattice = add_hotword_costs(lattice, hotwords)
        return lattice.with_weights(weights)

    def seconds_in(self, output: Any) -> float:
        return 0.0


def load_output(output: Any) -> Any:
    """Return an acoustic model's output in memory: read from disk, or copied from PyTorch."""
    if isinstance(output, StoredArray):
        return output.load()
    if hasattr(output, "detach"):
        tensor = output.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    return output
