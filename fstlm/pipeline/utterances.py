"""The inputs of transcription: recordings, segments of them, or their CTC emissions."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fstlm.files import PathLike
from fstlm.formats.emissions import StoredArray, is_emissions, list_emissions
from fstlm.formats.recordings import Recording, list_recordings
from fstlm.formats.segments import Segments
from fstlm.lattice.words import normal_form
from fstlm.pipeline.decoder import Source, as_sources

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Utterance(Source):
    """One input to transcribe. Its `content` is the acoustic model's output, once there is one.

    Attributes:
        recording: Its audio, or None if emissions were given.
    """

    recording: Recording | None = None

    def failed(self, cause: object) -> "Utterance":
        """Return the utterance with an `error` that names it and the cause."""
        return replace(self, content=None, error=f"recording {self.key}: {cause}")


def as_utterances(sources: Any) -> Iterator[Utterance]:
    """Yield an Utterance for each input. `Transcriber.decode` says what `sources` may be."""
    if isinstance(sources, str | os.PathLike):
        return iter(list_utterances(sources))
    if getattr(sources, "ndim", None) == 2:
        sources = [sources]
    return map(_to_utterance, as_sources(sources))


def _to_utterance(source: Source) -> Utterance:
    if isinstance(source, Utterance):
        return source
    if not isinstance(source.content, str | os.PathLike):
        return Utterance(source.key, source.content, source.error)
    if is_emissions(source.content):
        return Utterance(source.key, StoredArray(Path(source.content)))
    return Utterance(source.key, None, recording=Recording(source.content))


def list_utterances(path: PathLike, segments: Segments | None = None) -> list[Utterance]:
    """List the utterances of a file or folder of emissions or of audio, without reading them.

    Args:
        path: An `.npz`, an `.npy`, a `wav.scp`, an audio file, or a folder of such files.
        segments: The parts of the recordings to take. Emissions are by utterance already.
    """
    if is_emissions(path):
        return [Utterance(key, array) for key, array in list_emissions(path).items()]
    files = list_recordings(path)
    if segments is not None:
        return list(_cut_into_segments(files, segments))
    return [Utterance(key, None, recording=Recording(file)) for key, file in files.items()]


def _cut_into_segments(files: Mapping[str, str], segments: Segments) -> Iterable[Utterance]:
    """Yield an utterance for each segment. One whose recording is not listed has an error."""
    file_by_key = {normal_form(key): file for key, file in files.items()}
    unused = file_by_key.keys() - {normal_form(each.recording) for each in segments.values()}
    if unused:
        log.warning(
            "recordings with no segment are left out: %d, such as %s", len(unused), min(unused)
        )
    for key, segment in segments.items():
        file = file_by_key.get(normal_form(segment.recording))
        if file is None:
            yield Utterance(key, None).failed(f"there is no audio called {segment.recording!r}")
        else:
            yield Utterance(key, None, recording=Recording(file, segment.start, segment.end))
