"""The `language_model` folder that a Transformers CTC model may have for pyctcdecode."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from fstlm.errors import InputError, error_context
from fstlm.files import read_json, read_lines
from fstlm.formats.folders import files_with_suffix
from fstlm.formats.weights import checked_weights
from fstlm.ngram.lookup import score_word
from fstlm.ngram.model import NgramModel
from fstlm.search.ctc.search import CtcSettings

MODEL_SUFFIXES = ".arpa", ".bin", ".binary"
PYCTCDECODE_DEFAULTS = {"alpha": 0.5, "beta": 1.5, "unk_score_offset": -10.0}
MAX_UNKNOWN_COST = 98 * math.log(10)  # ARPA files write a probability of 0 as -99 or -100
USUAL_WORD_LENGTH = 6  # pyctcdecode's, in letters


@dataclass(frozen=True)
class BundledLm:
    """An n-gram model with the settings that it was published with.

    pyctcdecode adds `alpha * ln P(word) + beta` to a path's log probability for each word. So
    `alpha` is the model's weight, and `beta` is minus the word penalty.

    Attributes:
        model: the n-grams.
        vocabulary: the words of `unigrams.txt`, or None if it lists none.
        weight: the model's weight.
        word_penalty: the weight of `words`.
        oov_penalty: the cost that is added for an OOV word of any length, before the weight.
        score_boundaries: whether `<s>` and `</s>` are scored.
    """

    model: NgramModel
    vocabulary: list[str] | None
    weight: float
    word_penalty: float
    oov_penalty: float
    score_boundaries: bool

    @classmethod
    def load(cls, folder: Path) -> "BundledLm":
        """Read a folder. Raise InputError unless it has one model and valid settings."""
        files = files_with_suffix(folder, MODEL_SUFFIXES)
        if len(files) != 1:
            raise InputError(f"{folder}: must have one ARPA or KenLM binary file, not {len(files)}")
        attributes_file = folder / "attrs.json"
        attributes = read_json(attributes_file, 1) if attributes_file.exists() else {}
        with error_context(attributes_file):
            numbers = checked_weights(
                {name: attributes.get(name, usual) for name, usual in PYCTCDECODE_DEFAULTS.items()}
            )
        unigrams_file = folder / "unigrams.txt"
        unigrams = list(filter(None, read_lines(unigrams_file))) if unigrams_file.exists() else []
        return cls(
            model=NgramModel.load(files[0]),
            vocabulary=unigrams or None,
            weight=numbers["alpha"],
            word_penalty=-numbers["beta"],
            oov_penalty=-numbers["unk_score_offset"] * math.log(10),
            score_boundaries=bool(attributes.get("score_boundary", True)),
        )

    @property
    def _unknown_cost(self) -> float | None:
        """The unigram cost of `<unk>`, or None if it is only a stand-in for a probability of 0."""
        cost, _ = score_word(self.model.tables, self.model.empty_state, self.model.unknown_id)
        return float(cost) if cost < MAX_UNKNOWN_COST else None

    def adjust(self, settings: CtcSettings) -> CtcSettings:
        """Return search settings under which an OOV word of the usual length pays `oov_penalty`.

        That is on top of the model's cost for `<unk>`, or the search's if the model lists none.
        Longer words pay more: with one price for all, a wide beam joins several words into one.
        """
        letters_cost = USUAL_WORD_LENGTH * settings.oov_letter_cost
        oov_cost = (self._unknown_cost or settings.oov_cost) + self.oov_penalty - letters_cost
        return replace(settings, oov_cost=oov_cost, score_boundaries=self.score_boundaries)
