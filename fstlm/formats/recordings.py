"""Recordings of any length, or segments of them, read a block at a time."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike, name_of_file, protect_input
from fstlm.formats.audio import AUDIO_SUFFIXES, Samples, mono_blocks, open_sound, read_wav_scp
from fstlm.formats.folders import files_with_suffix

# libsndfile reads these too.
ALL_AUDIO_SUFFIXES = (*AUDIO_SUFFIXES, ".mp3", ".ogg", ".opus", ".aiff", ".sph")


@dataclass(frozen=True)
class Recording:
    """An audio file, or the part of it from `start` to `end` seconds."""

    path: PathLike
    start: float = 0.0
    end: float = math.inf

    @property
    def is_whole(self) -> bool:
        """Whether this is all of the file."""
        return self.start == 0 and self.end == math.inf

    def blocks(self, rate: int) -> Iterator[Samples]:
        """Yield the samples in blocks, mixed down to mono and resampled to `rate` a second.

        Raises:
            InputError: if the file cannot be read, or ends before `start`.
        """
        import soxr

        with open_sound(self.path) as sound:
            first = round(self.start * sound.samplerate)
            if first and first >= sound.frames:
                duration = sound.frames / sound.samplerate
                raise InputError(
                    f"ends at {duration:.2f} s, before its segment at {self.start:g} s"
                )
            if first:
                sound.seek(first)
            count = round(min(self.end * sound.samplerate, 2**62)) - first
            blocks = mono_blocks(sound, count)
            if sound.samplerate == rate:
                yield from blocks
                return
            resampler = soxr.ResampleStream(sound.samplerate, rate, num_channels=1)
            yield from map(resampler.resample_chunk, blocks)
            yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def list_recordings(path: PathLike) -> dict[str, str]:
    """Return each recording's path by its key, from a `wav.scp`, an audio file or a folder of them.

    A file's key is its name without the extension.

    Raises:
        InputError: if a folder has no recordings, or two recordings have the same key.
    """
    if os.path.isdir(path):  # noqa: PTH112 - Path raises for a long name
        files = files_with_suffix(Path(path), ALL_AUDIO_SUFFIXES)
        if not files:
            raise InputError(
                f"{name_of_file(path)}: holds no audio files and no .npy or .npz files"
            )
    elif Path(path).suffix.lower() in ALL_AUDIO_SUFFIXES:
        files = [Path(path)]
    else:
        return read_wav_scp(path)

    recordings: dict[str, str] = {}
    for file in files:
        protect_input(file)
        key = name_of_file(file.stem)
        if key in recordings:
            raise InputError(f"{name_of_file(file)}: has the same key as {recordings[key]}")
        recordings[key] = os.fspath(file)
    return recordings
