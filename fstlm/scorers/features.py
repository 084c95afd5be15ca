"""What a speech model hears: 80 log mel filterbanks, with their deltas and double deltas."""

import numpy as np
from numpy.typing import NDArray

from fstlm.formats.audio import RATE, Samples
from fstlm.networks.shape import BANDS

FRAMES_PER_SECOND = 100
RANGE = 18.0  # below the loudest band, about 80 dB, since digital silence has no logarithm
SCALES = 1 / 3, 2.0, 6.0  # which bring each of the three to a deviation of about 1

Frames = NDArray[np.float32]


def filterbanks(samples: Samples) -> Frames:
    """[frames, bands], as Kaldi computes them, less each band's mean."""
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, BANDS
    banks = kaldi_native_fbank.OnlineFbank(options)
    banks.accept_waveform(RATE, (samples * 2**15).tolist())
    frames = np.array([banks.get_frame(n) for n in range(banks.num_frames_ready)], np.float32)
    frames = frames.clip(frames.max() - RANGE)
    return frames - frames.mean(axis=0)


def with_deltas(frames: Frames) -> Frames:
    """[frames, 3 × bands]. A delta is the slope over five frames."""
    from scipy.signal import savgol_filter

    streams = [frames]
    for _ in range(2):
        streams.append(savgol_filter(streams[-1], 5, 1, deriv=1, axis=0, mode="nearest"))
    return np.hstack([scale * stream for scale, stream in zip(SCALES, streams, strict=True)])
