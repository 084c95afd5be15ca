"""A speech model's input features: 80 log mel filterbanks, with deltas and delta-deltas."""

import numpy as np
from numpy.typing import NDArray

from fstlm.formats.audio import SAMPLE_RATE, Samples
from fstlm.networks.shape import MEL_BANDS

FRAMES_PER_SECOND = 100
# Log energies are floored this far below the highest, about 80 dB, since digital silence has no
# logarithm.
DYNAMIC_RANGE = 18.0
# These bring the filterbanks, deltas and delta-deltas each to a standard deviation of about 1.
STREAM_SCALES = 1 / 3, 2.0, 6.0
DELTA_WINDOW = 5  # frames

Frames = NDArray[np.float32]


def filterbanks(samples: Samples) -> Frames:
    """Return Kaldi's log mel filterbanks, [frames, bands], with each band's mean subtracted."""
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = MEL_BANDS
    fbank = kaldi_native_fbank.OnlineFbank(options)
    fbank.accept_waveform(SAMPLE_RATE, (samples * 2**15).tolist())  # Kaldi expects the 16-bit range
    frames = np.array([fbank.get_frame(n) for n in range(fbank.num_frames_ready)], np.float32)
    frames = frames.clip(frames.max() - DYNAMIC_RANGE)
    return frames - frames.mean(axis=0)


def with_deltas(frames: Frames) -> Frames:
    """Append deltas and delta-deltas, and scale all three. Return [frames, 3 × bands]."""
    deltas = _deltas(frames)
    streams = frames, deltas, _deltas(deltas)
    return np.hstack([scale * stream for scale, stream in zip(STREAM_SCALES, streams, strict=True)])


def _deltas(frames: Frames) -> Frames:
    """Return each band's least-squares slope over a window around each frame."""
    from scipy.signal import savgol_filter

    return savgol_filter(frames, DELTA_WINDOW, polyorder=1, deriv=1, axis=0, mode="nearest")
