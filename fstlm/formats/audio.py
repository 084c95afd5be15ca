"""Recordings, and Kaldi's `wav.scp` that lists them."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fstlm.errors import InputError, cause_of, error_context, requires_extra
from fstlm.files import PathLike, name_of_file, read_lines

RATE = 16_000
MAX_SECONDS = 120
SHORTEST = 0.1  # seconds
QUIETEST = 2e-4  # from peak to peak: a few steps of 16-bit audio
SUFFIXES = ".wav", ".flac"

Samples = NDArray[np.float32]


class SilenceError(InputError):
    """A recording can be read, and has nothing to hear."""


def read_recordings(script: PathLike) -> dict[str, str]:
    """The file of each key. A recording in the script's place stands for itself."""
    if Path(script).suffix.lower() in SUFFIXES:
        return {Path(script).stem: os.fspath(script)}
    files: dict[str, str] = {}
    for number, line in enumerate(read_lines(script), 1):
        if line.strip():
            key, name, *_ = *line.split(None, 1), ""
            if key in files:
                raise InputError(f"{name_of_file(script)}: line {number}: {key!r} is listed twice")
            # Kaldi looks from the working folder; a script that was moved has its files beside it.
            places = name, os.fspath(Path(script).parent / name)
            files[key] = next(filter(os.path.isfile, places), name)
    return files


def check_libraries() -> None:
    with requires_extra("speech"):
        import kaldi_native_fbank  # noqa: F401
        import soundfile  # noqa: F401
        import soxr  # noqa: F401


def read_samples(path: PathLike, max_seconds: float = MAX_SECONDS) -> Samples:
    """At `RATE`, between -1 and 1, with the channels averaged."""
    import soundfile

    if not (name := name_of_file(path)):
        raise InputError("no file is named for it")
    with error_context(name):
        if name.endswith("|"):
            raise InputError("is a shell pipe, and fstlm runs none; name a WAV or FLAC file")
        try:
            with Path(path).open("rb") as stream, soundfile.SoundFile(stream) as file:
                rate = file.samplerate
                channels = file.read(int(max_seconds * rate) + 1, "float32", always_2d=True)
        except (OSError, ValueError, soundfile.SoundFileError) as error:
            cause = getattr(error, "error_string", None) or cause_of(error)
            raise InputError(f"cannot be read as WAV or FLAC: {cause}") from error
        samples = channels.mean(axis=1)
        if len(samples) > max_seconds * rate:
            raise InputError(f"is longer than {max_seconds:g} seconds; cut it into utterances")
        if not np.isfinite(samples).all():
            raise InputError("has NaN or infinity among its samples")
    if len(samples) < SHORTEST * rate or np.ptp(samples) < QUIETEST:
        raise SilenceError(f"{name}: is silent, or shorter than {SHORTEST:g} seconds")
    return resampled(samples, rate)


def resampled(samples: Samples, rate: float) -> Samples:
    """From that rate to `RATE`."""
    import soxr

    return samples if rate == RATE else soxr.resample(samples, rate, RATE)
