"""Subtitles in SubRip (SRT) and WebVTT, made from words and their times."""

import html
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fstlm.errors import InputError
from fstlm.files import PathLike, is_device, write_folder, writing
from fstlm.formats.folders import file_name_for
from fstlm.lattice.hypothesis import Result

SUBTITLE_FORMATS = "srt", "vtt"

MAX_LINE_LENGTH = 42  # characters; a cue has one line or two
MAX_CUE_SECONDS = 7.0
MIN_CUE_SECONDS = 1.0  # a shorter cue stays on the screen, if the next one leaves room
BREAKING_PAUSE = 0.6  # seconds of silence that always end a cue
IMBALANCE_COST = 0.2  # the seconds of pause that it is worth to split in the middle, not at an end
SENTENCE_ENDS = tuple(".?!。")

# SRT has no escapes, so look-alikes stand for the characters that players take for markup.
SRT_LOOK_ALIKES = str.maketrans("<>{}", "\uff1c\uff1e\uff5b\uff5d")


class TimedWord(NamedTuple):
    """A word, with its start and end in seconds."""

    text: str
    start: float
    end: float


Cue = Sequence[TimedWord]


def write_subtitles(results: Iterable[Result], path: PathLike, format: str) -> None:
    """Write the best hypotheses as subtitles. Results with the same key are of one recording.

    Args:
        results: the results, with times from the start of their recordings.
        path: a file for one recording. A folder, or a new name with no extension, gets a file for
            each recording.
        format: `srt` or `vtt`.

    Raises:
        InputError: if a hypothesis has no times, or one file would hold several recordings.
    """
    is_folder = _is_folder(path)
    cues_by_recording: dict[str, list[Cue]] = {}
    for result in results:
        cues_by_recording.setdefault(result.key, []).extend(split_into_cues(_timed_words(result)))
        if len(cues_by_recording) > 1 and not is_folder:
            raise InputError(
                f"one file of subtitles cannot hold several recordings; give --output-format "
                f"{format} and -o FOLDER, or --segments if they are parts of one recording"
            )
    files = {
        f"{file_name_for(key)}.{format}": _format_cues(cues, format).encode()
        for key, cues in cues_by_recording.items()
    }
    if is_folder:
        write_folder(path, files)
        return
    with writing(path) as output:
        output.write(b"".join(files.values()) or _format_cues([], format).encode())


def _is_folder(path: PathLike) -> bool:
    if os.fspath(path) == "-":
        return False
    is_new = not (Path(path).exists() or is_device(path))
    return Path(path).is_dir() or (is_new and not Path(path).suffix)


def _timed_words(result: Result) -> list[TimedWord]:
    best = result.best
    if not best or not best.words:
        return []
    if best.times is None:
        raise InputError(f"lattice {result.key}: has no times, so it cannot be made into subtitles")
    words = (" ".join(word.split()) for word in best.words)  # a line break would end the cue
    return [TimedWord(word, *times) for word, times in zip(words, best.times, strict=True)]


def split_into_cues(words: Cue) -> Iterator[Cue]:
    """Split words at every long pause, and then at the best pauses until each part fits a cue."""
    breaks = [
        index
        for index, (left, right) in enumerate(pairwise(words), 1)
        if right.start - left.end >= BREAKING_PAUSE
    ]
    for first, last in pairwise([0, *breaks, len(words)]):
        stack = [words[first:last]] if words else []
        while stack:
            part = stack.pop()
            if _fits_a_cue(part):
                yield part
            else:
                index = _best_break(part)
                stack += part[index:], part[:index]


def _fits_a_cue(words: Cue) -> bool:
    if len(words) == 1:
        return True
    if words[-1].end - words[0].start > MAX_CUE_SECONDS or len(words) > 2 * MAX_LINE_LENGTH:
        return False
    return max(map(len, _lines(words))) <= MAX_LINE_LENGTH


def _best_break(words: Cue) -> int:
    """Return where to split words: at the end of a sentence or a long pause, near the middle."""

    def merit(index: int) -> float:
        left, right = words[index - 1], words[index]
        pause = right.start - left.end + BREAKING_PAUSE * left.text.endswith(SENTENCE_ENDS)
        imbalance = (2 * index / len(words) - 1) ** 2
        return pause - 2 * IMBALANCE_COST * imbalance

    return max(range(1, len(words)), key=merit)


def _lines(words: Cue) -> list[str]:
    """Return a cue's text as one line if that is short enough, and otherwise as two even lines."""
    texts = [word.text for word in words]
    if len(" ".join(texts)) <= MAX_LINE_LENGTH or len(texts) == 1:
        return [" ".join(texts)]
    layouts = ([" ".join(texts[:index]), " ".join(texts[index:])] for index in range(1, len(texts)))
    return min(layouts, key=lambda lines: max(map(len, lines)))


def _format_cues(cues: Iterable[Cue], format: str) -> str:
    """Return a whole file of subtitles, in order of time."""
    ordered = sorted(cues, key=lambda cue: cue[0].start)
    next_starts = [cue[0].start for cue in ordered[1:]] + [math.inf]
    blocks = ["WEBVTT\n\n"] if format == "vtt" else []
    for number, (cue, next_start) in enumerate(zip(ordered, next_starts, strict=False), 1):
        start = cue[0].start
        end = max(cue[-1].end, min(start + MIN_CUE_SECONDS, next_start))
        span = f"{_timestamp(start)} --> {_timestamp(end)}"
        text = "\n".join(_lines(cue))
        if format == "vtt":
            blocks.append(f"{span}\n{html.escape(text, quote=False)}\n\n")
        else:
            blocks.append(
                f"{number}\n{span.replace('.', ',')}\n{text.translate(SRT_LOOK_ALIKES)}\n\n"
            )
    return "".join(blocks)


def _timestamp(seconds: float) -> str:
    whole_seconds, milliseconds = divmod(round(max(seconds, 0) * 1000), 1000)
    minutes, whole_seconds = divmod(whole_seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{whole_seconds:02}.{milliseconds:03}"
