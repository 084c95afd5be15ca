"""Transcribed recordings on disk, and the variations of them that a speech model trains on."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fstlm.errors import InputError
from fstlm.files import Paths, as_list, replacing
from fstlm.formats.audio import RATE, read_samples, resampled
from fstlm.formats.references import Sentences
from fstlm.lattice.arrays import Ints, offsets
from fstlm.networks.shape import BANDS
from fstlm.scorers.features import Frames, filterbanks, with_deltas

log = logging.getLogger(__name__)

MAX_SECONDS = 30
SPEEDS = 1.0, 0.9, 1.1
# SpecAugment (Park et al. 2019). A mask in time is kept shorter than a spoken letter.
BAND_MASKS, MAX_BANDS = 2, 15
FRAMES_A_MASK, MAX_FRAMES = 100, 15


@dataclass(frozen=True)
class Recordings:
    """Filterbanks end to end in a memory-mapped file: each recording at each of its speeds.

    Attributes:
        bounds: [recordings × speeds + 1]
    """

    name: str
    frames: NDArray[np.float16]
    bounds: Ints
    speeds: int
    digest: str

    @classmethod
    def transcribed(
        cls, texts: Paths, files: Mapping[str, str], path: Path, augment: bool
    ) -> tuple["Recordings", list[list[str]]]:
        """Those that keyed texts name, and their words. One that cannot be used is left out."""
        name, speeds = ", ".join(map(str, as_list(texts))), SPEEDS if augment else SPEEDS[:1]
        said, lengths, digest = [], [], hashlib.sha256()
        with replacing(path) as scratch, scratch.open("wb") as stream:
            for key, text in _transcripts(texts, files):
                try:
                    samples = read_samples(files[key], MAX_SECONDS)
                except InputError as error:
                    log.warning("recording %s is left out: %s", key, error)
                    continue
                said.append(text.split())
                for speed in speeds:
                    frames = filterbanks(resampled(samples, RATE * speed)).astype(np.float16)
                    lengths.append(len(frames))
                    digest.update(frames.data)
                    stream.write(frames.data)
        if not said:
            raise InputError(f"{name}: none of its recordings can be used")
        mapped = np.memmap(path, np.float16, "r").reshape(-1, BANDS)
        return cls(name, mapped, offsets(np.array(lengths)), len(speeds), digest.hexdigest()), said

    def __len__(self) -> int:
        return (len(self.bounds) - 1) // self.speeds

    @property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)[:: self.speeds]

    def take(self, recording: int, random: np.random.Generator | None) -> Frames:
        """As the model hears it; with `random`, varied, if it has several speeds."""
        random = random if self.speeds > 1 else None
        number = recording * self.speeds + (random.integers(self.speeds) if random else 0)
        own = self.frames[self.bounds[number] : self.bounds[number + 1]]
        frames = with_deltas(own.astype(np.float32))
        if random:
            streams = frames.reshape(len(frames), -1, BANDS)
            for _ in range(BAND_MASKS):
                streams[:, :, _span(BANDS, MAX_BANDS, random)] = 0
            for _ in range(len(frames) // FRAMES_A_MASK):
                streams[_span(len(frames), MAX_FRAMES, random)] = 0
        return frames


def _span(length: int, most: int, random: np.random.Generator) -> slice:
    size = random.integers(most + 1)
    first = random.integers(length - size + 1)
    return slice(first, first + size)


def _transcripts(texts: Paths, files: Mapping[str, str]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for text in as_list(texts):
        lines = Sentences.read(text, True, files)
        if missing := [key for key in lines.keys or () if key not in files]:
            raise InputError(
                f"{text}: --audio has no recording for {len(missing)} of its keys, such as "
                f"{missing[0]!r}; each line is a key and then words"
            )
        pairs += zip(lines.keys or (), lines.texts, strict=True)
    return pairs
