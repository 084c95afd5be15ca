"""The inputs that go with each lattice: preceding sentences, source text and audio."""

import logging
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from fstlm.errors import InputError
from fstlm.files import PathLike, name_of_file
from fstlm.formats.audio import read_wav_scp
from fstlm.formats.references import Sentences
from fstlm.lattice.graph import Weights
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)


def with_contexts(
    lattices: Iterable[Lattice],
    prompt: str | None,
    file: PathLike | None,
    previous: int,
    weights: Weights,
) -> Iterator[Lattice]:
    """Yield each lattice with the sentences that a language model reads before it.

    They are the prompt, then the previous sentences, and then the lattice's line of the file.

    Args:
        lattices: The lattices, with those of each recording in spoken order.
        prompt: Sentences for every lattice, one a line.
        file: A file with a line for each lattice, by key or in order.
        previous: How many first-pass hypotheses to take from earlier in the same recording.
        weights: The weights that choose those hypotheses. Only those for the lattices' own costs
            are used.
    """
    if previous < 0:
        raise InputError(f"--previous must be 0 or more, not {previous}")
    prompt_lines = (prompt or "").splitlines()
    file_lines: Iterator[str] = iter(())
    if file is not None:
        lattices = list(lattices)
        file_lines = iter(_read_context_lines(file, [lattice.key for lattice in lattices]))

    history_by_recording: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=previous))
    lattice_count = 0
    for lattice in lattices:
        history = history_by_recording[recording_of(lattice.key)] if previous else deque[str]()
        sentences = [*prompt_lines, *history, next(file_lines, "")]
        yield lattice.with_context(*filter(str.strip, sentences))
        lattice_count += 1
        if previous and lattice.acyclic:
            best = _first_pass_best(lattice, weights)
            if best:
                history.append(best.text)
    if lattice_count > 1 and len(history_by_recording) == lattice_count:
        log.warning("--previous gave no context: by their keys, no two lattices share a recording")


def _first_pass_best(lattice: Lattice, weights: Weights) -> Hypothesis | None:
    """Return a lattice's best hypothesis under those of the weights that are for its own costs."""
    first_pass_weights = {name: weight for name, weight in weights.items() if name in lattice.costs}
    return lattice.best(first_pass_weights)


def _read_context_lines(file: PathLike, keys: Sequence[str]) -> Sequence[str]:
    """Return the line of a context file for each key. A keyed file may leave some keys out."""
    lines = Sentences.read(file, None, keys)
    line_by_key = dict(zip(lines.keys or (), lines.texts, strict=False))
    if line_by_key.keys().isdisjoint(keys):
        return lines.match_to(keys, len(keys), "lattices")
    return [line_by_key.get(key, "") for key in keys]


def recording_of(key: str) -> str:
    """Return the part of an utterance's key that names its recording.

    That is the key without its final number, as in `talk1_9`, or without two final numbers of six
    digits or more, which are a segment's times, as in `sw02001-A_000098-001156`.
    """
    return re.sub(r"(?:\d{6,}[-_]\d{5})?\d+$", "", key)


def with_sources(lattices: Iterable[Lattice], file: PathLike) -> Iterator[Lattice]:
    """Give each lattice its source sentence from a file, by key or in order, as for references."""
    lattices = list(lattices)
    sentences = Sentences.read(file, None, [lattice.key for lattice in lattices])
    return _with_input(lattices, "text", sentences)


def with_recordings(lattices: Iterable[Lattice], script: PathLike) -> Iterator[Lattice]:
    """Give each lattice the path of its recording from a `wav.scp`, matched as references are."""
    path_by_key = read_wav_scp(script)
    paths = Sentences(name_of_file(script), list(path_by_key.values()), list(path_by_key))
    return _with_input(list(lattices), "audio", paths)


def _with_input(lattices: Sequence[Lattice], name: str, lines: Sentences) -> Iterator[Lattice]:
    """Give each lattice its own line as the input called `name`."""
    keys = [lattice.key for lattice in lattices]
    values = lines.match_to(keys, len(keys), "lattices")
    pairs = zip(lattices, values, strict=True)
    return (lattice.with_inputs(**{name: value}) for lattice, value in pairs)
