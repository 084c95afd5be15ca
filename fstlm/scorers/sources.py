"""How a model reads what it is conditioned on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.encoded_lattice import Dictionary
from fstlm.encoding.encoding import Encoding
from fstlm.encoding.text import split_words
from fstlm.encoding.units import END
from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.formats.audio import RATE, check_libraries, read_samples
from fstlm.networks.shape import BANDS, SpeechShape
from fstlm.scorers.features import FRAMES_PER_SECOND, Frames, filterbanks, with_deltas

FOLDER = "source"
MAX_UNITS = 1000
ENCODER_FRAMES_PER_SECOND = FRAMES_PER_SECOND / 2**SpeechShape.halvings


@dataclass(frozen=True)
class SourceText:
    """A sentence, as its units and `</s>`.

    Attributes:
        ratio: the target units for each of the source's, in the training text.
    """

    kind: ClassVar[str] = "text"
    nothing: ClassVar[str] = ""
    usual_bytes: ClassVar[int] = 2**16
    encoding: Encoding
    ratio: float

    def __str__(self) -> str:
        return repr(self.encoding).strip("<>")

    @cached_property
    def _dictionary(self) -> Dictionary:
        return Dictionary(self.encoding)

    def encode_all(self, sentences: Sequence[str]) -> list[NDArray[np.int32]]:
        strings = self._dictionary.sentences(list(map(split_words, sentences)))
        return [np.array([*units, END], np.int32) for units in strings]

    def encode(self, sentence: str) -> NDArray[np.int32]:
        return self.encode_all([sentence])[0]

    def max_output_length(self, sentence: str) -> int:
        if (units := len(self.encode(sentence))) > MAX_UNITS:
            raise InputError(f"its source has {units} units, and the limit is {MAX_UNITS}")
        return math.ceil(2 * self.ratio * units) + 10

    def places(self, sentence: str) -> list[str]:
        return [self.encoding.units[unit] for unit in self.encode(sentence)]

    def settings(self) -> dict[str, Any]:
        return {"encoding": self.encoding.fingerprint, "ratio": self.ratio}

    def files(self) -> dict[str, bytes]:
        return {f"{FOLDER}/{name}": content for name, content in self.encoding.files().items()}

    @classmethod
    def load(cls, model: Path, settings: dict[str, Any]) -> "SourceText":
        encoding = Encoding.load(model / FOLDER)
        if encoding.fingerprint != settings["encoding"]:
            raise InputError(f"{model}: the model was trained with another source encoding")
        if not 0 < settings["ratio"] < MAX_UNITS:
            raise InputError(f"{model}: the ratio of lengths is out of range")
        return cls(encoding, settings["ratio"])


class SourceAudio:
    """A recording, which is given as the path of its file."""

    kind: ClassVar[str] = "audio"
    nothing: ClassVar[None] = None
    usual_bytes: ClassVar[int] = 2**21

    def __str__(self) -> str:
        return f"audio, as {BANDS} mel filterbanks with deltas"

    def encode_all(self, paths: Sequence[PathLike | None]) -> list[Frames]:
        return list(map(self.encode, paths))

    def encode(self, path: PathLike | None) -> Frames:
        if path is None:
            check_libraries()
            return np.zeros((1, 3 * BANDS), np.float32)
        return with_deltas(filterbanks(read_samples(path)))

    def max_output_length(self, path: PathLike) -> int:
        return math.ceil(len(read_samples(path)) / RATE * ENCODER_FRAMES_PER_SECOND) + 10

    def places(self, path: PathLike) -> list[str]:
        """The time, five times a second."""
        count = -(-len(self.encode(path)) // 2**SpeechShape.halvings)
        return [f"{n / ENCODER_FRAMES_PER_SECOND:.1f} s" * (n % 5 == 0) for n in range(count)]

    def settings(self) -> dict[str, Any]:
        return {}

    def files(self) -> dict[str, bytes]:
        return {}

    @classmethod
    def load(cls, model: Path, settings: dict[str, Any]) -> "SourceAudio":
        return cls()


AnySource = SourceText | SourceAudio
SOURCES: dict[str, type[AnySource]] = {"translation": SourceText, "speech": SourceAudio}
