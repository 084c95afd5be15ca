"""Kaldi's `segments` file, which says where in a recording each utterance is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from fstlm.errors import InputError, error_context
from fstlm.files import PathLike, name_of_file, read_lines
from fstlm.lattice.hypothesis import Hypothesis, Result
from fstlm.lattice.words import normal_form, split_fields

TO_THE_END = -1  # as an end time


@dataclass(frozen=True)
class Segment:
    """A stretch of a recording.

    Attributes:
        recording: the recording's key.
        start: in seconds.
        end: in seconds, or infinity for the end of the recording.
    """

    recording: str
    start: float
    end: float


Segments = Mapping[str, Segment]  # by the utterance's key, in normal form


def read_segments(path: PathLike) -> dict[str, Segment]:
    """Read lines of `utterance recording start end`, and return the segments by utterance.

    Raises:
        InputError: if there are none, a line is malformed, or an utterance is listed twice.
    """
    segments: dict[str, Segment] = {}
    for line_number, line in enumerate(read_lines(path), 1):
        fields = split_fields(line)
        if not fields:
            continue
        with error_context(f"{name_of_file(path)}: line {line_number}"):
            key = normal_form(fields[0])
            if key in segments:
                raise InputError(f"{key!r} is listed twice")
            segments[key] = _parse_segment(fields[1:])
    if not segments:
        raise InputError(f"{name_of_file(path)}: has no segments")
    return segments


def _parse_segment(fields: list[str]) -> Segment:
    try:
        recording, start_text, end_text = fields
        start, end = float(start_text), float(end_text)
    except ValueError:
        raise InputError("expected `utterance recording start end`, in seconds") from None
    if end == TO_THE_END:
        end = math.inf
    if not 0 <= start < end:
        raise InputError(f"a segment cannot go from {start_text} to {end_text} seconds")
    return Segment(recording, start, end)


def in_recording_time(result: Result, segments: Segments) -> Result:
    """Return an utterance's result under its recording's key, with times from that one's start."""
    segment = segments.get(normal_form(result.key))
    if segment is None:
        raise InputError(f"utterance {result.key}: is not in the segments file")
    hypotheses = [_delayed(hypothesis, segment.start) for hypothesis in result.hypotheses]
    return replace(result, key=segment.recording, hypotheses=hypotheses)


def _delayed(hypothesis: Hypothesis, seconds: float) -> Hypothesis:
    if hypothesis.times is None:
        return hypothesis
    times = tuple((start + seconds, end + seconds) for start, end in hypothesis.times)
    return replace(hypothesis, times=times)
