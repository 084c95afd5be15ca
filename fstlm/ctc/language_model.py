"""An n-gram model with pyctcdecode's weights, and its `language_model` folder."""

import json
import math
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fstlm.ctc.errors import DecoderError, as_value_errors, check_number
from fstlm.files import PathLike, write_folder
from fstlm.formats.folders import files_with_suffix
from fstlm.ngram.model import NgramModel
from fstlm.pipeline.bundled_lm import MODEL_SUFFIXES, BundledLm
from fstlm.scorers.protocol import Scorer
from fstlm.search.ctc.search import guiding_ngram

NUMBERS = "alpha", "beta", "unk_score_offset"
ATTRIBUTES = *NUMBERS, "score_boundary"  # the keys of `attrs.json`
SAVED_MODEL = "lm.arpa"  # the name of a model that has no file that KenLM can read


class LanguageModel:
    """A word n-gram model, and the weights with which it guides a decoder.

    Each word adds `alpha × ln P(word) + beta` to a hypothesis's score. A change to one of the
    attributes takes effect at the next call of a decoder.

    Args:
        kenlm_model: The path of an ARPA, KenLM binary or `.ngram` file; a `kenlm.Model`, whose file
            is opened again; or a word model from `fstlm.estimate`.
        unigrams: The words to know. The model's other words are then OOV. By default it knows all.
        alpha: The weight of the model's natural log probabilities.
        beta: The bonus for each word.
        unk_score_offset: What an OOV word of six letters adds to the base-10 log probability of
            `<unk>`. A longer word pays more, and a shorter one less.
        score_boundary: Whether `<s>` and `</s>` are scored.

    Raises:
        ValueError: The model cannot be loaded or is not a word n-gram model, or a weight is not a
            finite number.
    """

    @as_value_errors()
    def __init__(
        self,
        kenlm_model: Any,
        unigrams: Iterable[str] | None = None,
        alpha: float = 0.5,
        beta: float = 1.5,
        unk_score_offset: float = -10.0,
        score_boundary: bool = True,
    ) -> None:
        if isinstance(unigrams, str):
            raise DecoderError(f"unigrams must be a list of words, not the string {unigrams!r}")
        self.alpha = alpha
        self.beta = beta
        self.unk_score_offset = unk_score_offset
        self.score_boundary = score_boundary
        _check_params(self._params())
        self._unigrams = [] if unigrams is None else sorted(set(unigrams))
        self._model, self._path = _open(kenlm_model)

    @property
    def order(self) -> int:
        """The length of the model's longest n-grams."""
        return self._model.order

    def reset_params(self, **params: Any) -> None:
        """Set `alpha`, `beta`, `unk_score_offset` or `score_boundary`. None leaves one as it is.

        Raises:
            ValueError: A name is none of these, or a value has the wrong type. Nothing is changed.
        """
        given = {name: value for name, value in params.items() if value is not None}
        _check_params(given)
        for name, value in given.items():
            setattr(self, name, value)

    @as_value_errors()
    def save_to_dir(self, filepath: PathLike, unigram_encoding: str | None = None) -> None:
        """Write `attrs.json`, `unigrams.txt` and the model's file, which pyctcdecode can load.

        Raises:
            ValueError: The folder has another model, or `unigram_encoding` is not UTF-8.
        """
        check_encoding(unigram_encoding)
        source = self._path if self._path and self._path.suffix in MODEL_SUFFIXES else None
        destination = Path(filepath, source.name if source else SAVED_MODEL)
        destination.parent.mkdir(parents=True, exist_ok=True)
        for other in set(files_with_suffix(destination.parent, MODEL_SUFFIXES)) - {destination}:
            raise DecoderError(f"{filepath}: already has another model, {other.name}")
        if source is None:
            self._model.save(destination)
        elif not (destination.exists() and destination.samefile(source)):
            shutil.copyfile(source, destination)

        params = self._params() | {name: float(getattr(self, name)) for name in NUMBERS}
        unigrams = "".join(f"{word}\n" for word in self._unigrams or self._model.words)
        files = {"attrs.json": json.dumps(params), "unigrams.txt": unigrams}
        write_folder(
            filepath, {name: text.encode(errors="replace") for name, text in files.items()}
        )

    @classmethod
    @as_value_errors()
    def load_from_dir(
        cls, filepath: PathLike, unigram_encoding: str | None = None
    ) -> "LanguageModel":
        """Load a `language_model` folder.

        Raises:
            ValueError: It does not have exactly one model, one of its files is damaged, or
                `unigram_encoding` is not UTF-8.
        """
        check_encoding(unigram_encoding)
        own = BundledLm.load(Path(filepath))
        offset = round(-own.oov_penalty / math.log(10), 12)
        weights = own.weight, -own.word_penalty, offset
        loaded = cls(own.model, own.vocabulary, *weights, own.score_boundaries)
        loaded._path = files_with_suffix(Path(filepath), MODEL_SUFFIXES)[0].absolute()
        return loaded

    def _params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ATTRIBUTES}

    def bundled(self) -> BundledLm:
        """Return the model with its current weights as costs, as the search takes them."""
        _check_params(self._params())
        return BundledLm(
            model=self._model,
            vocabulary=self._unigrams or None,
            weight=self.alpha,
            word_penalty=-self.beta,
            oov_penalty=-self.unk_score_offset * math.log(10),
            score_boundaries=self.score_boundary,
        )


def check_encoding(name: str | None) -> None:
    """Raise DecoderError unless `unigram_encoding` is UTF-8 or is not given."""
    if name is not None and name.lower().replace("_", "-") not in ("utf-8", "utf8"):
        raise DecoderError(f"unigram_encoding cannot be {name!r}: unigrams.txt must be UTF-8")


def _check_params(params: dict[str, Any]) -> None:
    for name, value in params.items():
        if name not in ATTRIBUTES:
            raise DecoderError(f"there is no parameter {name!r}, only {', '.join(ATTRIBUTES)}")
        if name in NUMBERS:
            check_number(name, value)
        elif not isinstance(value, bool):
            raise DecoderError(f"{name} must be True or False, not {value!r}")


def _open(model: Any) -> tuple[NgramModel, Path | None]:
    """Return the n-gram model that an argument stands for, and its file if it has one."""
    if isinstance(model, NgramModel):
        return model, None
    if isinstance(model, Scorer) and (ngram := guiding_ngram(model)):
        return ngram, None
    path = getattr(model, "path", model)  # a `kenlm.Model` has its path, as bytes
    if isinstance(model, Scorer) or not isinstance(path, str | bytes | os.PathLike):
        raise DecoderError(
            "only a word n-gram model can guide the search; for any other, pass the result of "
            "decode_lattice to fstlm.Rescorer, or use fstlm.Transcriber"
        )
    return NgramModel.load(os.fsdecode(path)), Path(os.fsdecode(path)).absolute()
