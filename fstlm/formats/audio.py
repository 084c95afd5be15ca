"""Reading WAV and FLAC recordings, and the Kaldi `wav.scp` files that list them."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from numpy.typing import NDArray

from fstlm.errors import InputError, cause_of, error_context, requires_extra
from fstlm.files import PathLike, name_of_file, protect_input, read_lines, reading
from fstlm.formats import pipes
from fstlm.formats.folders import COMPRESSION_SUFFIXES

if TYPE_CHECKING:
    from soundfile import SoundFile

SAMPLE_RATE = 16_000  # samples a second
MAX_SECONDS = 120
MIN_SECONDS = 0.1
MAX_SAMPLE_RATE = 384_000
MAX_DECOMPRESSED_BYTES = 2**28
BLOCK_SAMPLES = 2**20  # how many are read at a time, over all channels
MIN_PEAK_TO_PEAK = 2e-4  # a few quantisation steps of 16-bit audio
AUDIO_SUFFIXES = (".wav", ".flac")

Samples = NDArray[np.float32]


class SilenceError(InputError):
    """A recording is readable, but silent or too short to hold speech."""


def read_wav_scp(script: PathLike) -> dict[str, str]:
    """Read a `wav.scp`, and return the path of each utterance's recording, by key.

    If `script` is itself a WAV or FLAC file, it is the only recording, and its stem is the key. A
    pipe that only decodes a file, as `flac -c -d -s FILE |` does, stands for that file.
    """
    if Path(script).suffix.lower() in AUDIO_SUFFIXES:
        return {Path(script).stem: os.fspath(script)}
    recordings: dict[str, str] = {}
    for line_number, line in enumerate(read_lines(script), 1):
        if not line.strip():
            continue
        key, *rest = re.split(r"[ \t]+", line, maxsplit=1)
        if key in recordings:
            raise InputError(f"{name_of_file(script)}: line {line_number}: {key!r} is listed twice")
        path = rest[0] if rest else ""
        with suppress(InputError):  # any other pipe is reported when its recording is needed
            path = pipes.input_file(path, pipes.AUDIO_DECODERS)
        # Kaldi resolves paths from the working folder. Beside the script is the second choice, in
        # case the two were moved together.
        candidates = (path, os.fspath(Path(script).parent / path))
        recordings[key] = next(filter(os.path.isfile, candidates), path)
        protect_input(recordings[key])
    return recordings


def check_audio_libraries() -> None:
    """Raise InputError, saying what to install, if a package for reading audio is missing."""
    with requires_extra("speech"):
        import kaldi_native_fbank  # noqa: F401
        import soundfile  # noqa: F401
        import soxr  # noqa: F401


def read_samples(path: PathLike, max_seconds: float = MAX_SECONDS) -> Samples:
    """Read a recording as samples from -1 to 1, mixed down to mono and resampled to `SAMPLE_RATE`.

    Raises:
        SilenceError: if it is silent or very short.
        InputError: if it cannot be read, or is longer than `max_seconds`.
    """
    with open_sound(path) as sound:
        rate = sound.samplerate
        blocks = mono_blocks(sound, int(max_seconds * rate) + 1)
        samples = np.concatenate([np.zeros(0, np.float32), *blocks])
        if len(samples) > max_seconds * rate:
            raise InputError(f"is longer than {max_seconds:g} seconds; cut it into utterances")
    if len(samples) < MIN_SECONDS * rate or np.ptp(samples) < MIN_PEAK_TO_PEAK:
        raise SilenceError(
            f"{name_of_file(path)}: is silent, or shorter than {MIN_SECONDS:g} seconds"
        )
    return resample(samples, rate)


@contextmanager
def open_sound(path: PathLike) -> Iterator["SoundFile"]:
    """Open a recording. Any failure in the block becomes an InputError that names the file."""
    import soundfile

    name = name_of_file(path)
    if not name:
        raise InputError("no file is named for it")
    with error_context(name):
        if name.endswith("|"):
            raise InputError("is a shell pipe, and fstlm runs none; name a WAV or FLAC file")
        try:
            with _open_recording(path) as file, soundfile.SoundFile(file) as sound:
                if sound.samplerate > MAX_SAMPLE_RATE:
                    raise InputError(
                        f"has {sound.samplerate:,} samples a second, and the limit is "
                        f"{MAX_SAMPLE_RATE:,}"
                    )
                yield sound
        except (OSError, ValueError, soundfile.SoundFileError) as error:
            cause = getattr(error, "error_string", None) or cause_of(error)
            raise InputError(f"cannot be read as WAV or FLAC: {cause}") from error


def _open_recording(path: PathLike) -> BinaryIO:
    """Open a recording. A compressed one is held in memory, because its reader has to seek."""
    if Path(path).suffix not in COMPRESSION_SUFFIXES:
        return Path(path).open("rb")
    with reading(path, name="its content") as stream:
        content = stream.take_up_to(MAX_DECOMPRESSED_BYTES)
        is_whole = stream.at_end()
    if not is_whole:
        raise InputError(f"is beyond the limit of {MAX_DECOMPRESSED_BYTES >> 20} MB, decompressed")
    return io.BytesIO(content)


def mono_blocks(sound: "SoundFile", count: int) -> Iterator[Samples]:
    """Yield up to `count` samples of an open recording, each the mean over its channels.

    It is read in blocks, so that the sizes in its header do not decide what is allocated.
    """
    block_size = BLOCK_SAMPLES // sound.channels
    while len(block := sound.read(min(count, block_size), "float32", always_2d=True)):
        count -= len(block)
        if not np.isfinite(block).all():
            raise InputError("has NaN or infinity among its samples")
        yield block.mean(axis=1)


def resample(samples: Samples, rate: float) -> Samples:
    """Resample audio from `rate` samples a second to `SAMPLE_RATE`."""
    import soxr

    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)
