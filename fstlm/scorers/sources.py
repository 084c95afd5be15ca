"""The two kinds of source that a model can be conditioned on, and how each becomes its input."""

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
from fstlm.formats.audio import SAMPLE_RATE, check_audio_libraries, read_samples
from fstlm.networks.shape import MEL_BANDS, SpeechShape
from fstlm.scorers.features import FRAMES_PER_SECOND, Frames, filterbanks, with_deltas

SOURCE_FOLDER = "source"  # in a model's folder, for the source language's encoding
MAX_SOURCE_UNITS = 1000
SUBSAMPLING = 2**SpeechShape.pyramid_layers  # feature frames for each encoder frame
ENCODER_FRAMES_PER_SECOND = FRAMES_PER_SECOND / SUBSAMPLING
FRAMES_PER_LABEL = 5  # encoder frames between the times on a plot's axis


@dataclass(frozen=True)
class SourceText:
    """The source side of a translation model, which reads a sentence as its units and `</s>`.

    Attributes:
        kind: the name of the lattice's input that holds the source.
        empty: the source to use when there is none.
        typical_bytes: roughly the memory that the encoder's output for one source takes.
        encoding: the source language's encoding.
        ratio: the number of target units for each source unit, in the training text.
    """

    kind: ClassVar[str] = "text"
    empty: ClassVar[str] = ""
    typical_bytes: ClassVar[int] = 2**16
    encoding: Encoding
    ratio: float

    def __str__(self) -> str:
        return repr(self.encoding).strip("<>")

    @cached_property
    def _dictionary(self) -> Dictionary:
        return Dictionary(self.encoding)

    def encode_all(self, sentences: Sequence[str]) -> list[NDArray[np.int32]]:
        """Return each sentence's units, followed by `</s>`."""
        strings = self._dictionary.encode_sentences(
            [split_words(sentence) for sentence in sentences]
        )
        return [np.array([*units, END], np.int32) for units in strings]

    def encode(self, sentence: str) -> NDArray[np.int32]:
        """Return one sentence's units, followed by `</s>`."""
        return self.encode_all([sentence])[0]

    def max_output_length(self, sentence: str) -> int:
        """Return about twice the expected length of the translation. Refuse a very long source."""
        length = len(self.encode(sentence))
        if length > MAX_SOURCE_UNITS:
            raise InputError(f"its source has {length} units, and the limit is {MAX_SOURCE_UNITS}")
        return math.ceil(2 * self.ratio * length) + 10

    def frame_labels(self, sentence: str) -> list[str]:
        """Return the name of the unit at each position of the encoder."""
        return [self.encoding.units[unit] for unit in self.encode(sentence)]

    def settings(self) -> dict[str, Any]:
        """Return what to store under `source` in `model.json`."""
        return {"encoding": self.encoding.fingerprint, "ratio": self.ratio}

    def files(self) -> dict[str, bytes]:
        """Return the files to store with the model, by their paths within its folder."""
        files = self.encoding.files()
        return {f"{SOURCE_FOLDER}/{name}": content for name, content in files.items()}

    @classmethod
    def load(cls, folder: Path, settings: dict[str, Any]) -> "SourceText":
        """Read back what `settings` and `files` have stored in a model's folder."""
        encoding = Encoding.load(folder / SOURCE_FOLDER)
        if encoding.fingerprint != settings["encoding"]:
            raise InputError(f"{folder}: the model was trained with another source encoding")
        if not 0 < settings["ratio"] < MAX_SOURCE_UNITS:
            raise InputError(f"{folder}: the ratio of target to source length is out of range")
        return cls(encoding, settings["ratio"])


class SourceAudio:
    """The source side of a speech model, which reads an audio file as filterbank features.

    It has the same interface as `SourceText`, with the file's path in place of a sentence. It has
    no settings or files to store.
    """

    kind: ClassVar[str] = "audio"
    empty: ClassVar[None] = None
    typical_bytes: ClassVar[int] = 2**21

    def __str__(self) -> str:
        return f"audio, as {MEL_BANDS} mel filterbanks with deltas"

    def encode_all(self, paths: Sequence[PathLike | None]) -> list[Frames]:
        """Return each recording's features."""
        return [self.encode(path) for path in paths]

    def encode(self, path: PathLike | None) -> Frames:
        """Return a recording's features, [frames, 3 × bands]. None gives one frame of zeros."""
        if path is None:
            check_audio_libraries()
            return np.zeros((1, 3 * MEL_BANDS), np.float32)
        return with_deltas(filterbanks(read_samples(path)))

    def max_output_length(self, path: PathLike) -> int:
        """Return a little more than one unit for each encoder frame."""
        seconds = len(read_samples(path)) / SAMPLE_RATE
        return math.ceil(seconds * ENCODER_FRAMES_PER_SECOND) + 10

    def frame_labels(self, path: PathLike) -> list[str]:
        """Return a label for each encoder frame: its time, five times a second, and else blank."""
        frame_count = math.ceil(len(self.encode(path)) / SUBSAMPLING)
        labels = [""] * frame_count
        for frame in range(0, frame_count, FRAMES_PER_LABEL):
            labels[frame] = f"{frame / ENCODER_FRAMES_PER_SECOND:.1f} s"
        return labels

    def settings(self) -> dict[str, Any]:
        return {}

    def files(self) -> dict[str, bytes]:
        return {}

    @classmethod
    def load(cls, folder: Path, settings: dict[str, Any]) -> "SourceAudio":
        return cls()


AnySource = SourceText | SourceAudio
# By the kind of network.
SOURCES: dict[str, type[AnySource]] = {"translation": SourceText, "speech": SourceAudio}
