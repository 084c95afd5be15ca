"""Giving lattices the sentences that come before them, and their sources."""

import logging
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from fstlm.errors import InputError
from fstlm.files import PathLike, name_of_file
from fstlm.formats.audio import read_recordings
from fstlm.formats.references import Sentences
from fstlm.lattice.graph import Weights
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)


def with_contexts(
    lattices: Iterable[Lattice],
    prompt: str | None,
    file: PathLike | None,
    previous: int,
    weights: Weights,
) -> Iterator[Lattice]:
    """Each lattice after a prompt, the first pass's `previous` strings, and its line of a file.

    Args:
        weights: the first pass takes those that are for the lattices' own costs.
    """
    if previous < 0:
        raise InputError(f"--previous must be 0 or more, not {previous}")
    lines: Iterator[str] = iter(())
    if file is not None:
        lattices = list(lattices)
        lines = iter(_lines(file, [each.key for each in lattices]))
    said: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=previous))
    count = 0
    for lattice in lattices:
        earlier = said[recording_of(lattice.key)] if previous else deque[str]()
        sentences = *(prompt or "").splitlines(), *earlier, next(lines, "")
        yield lattice.with_context(*filter(str.strip, sentences))
        count += 1
        own = {name: weight for name, weight in weights.items() if name in lattice.costs}
        if previous and lattice.acyclic and (best := lattice.best(own)):
            earlier.append(best.text)
    if len(said) == count > 1:
        log.warning("--previous gave no context: by their keys, no two lattices share a recording")


def _lines(file: PathLike, keys: Sequence[str]) -> Sequence[str]:
    lines = Sentences.read(file, None, keys)
    by_key = dict(zip(lines.keys or (), lines.texts, strict=False))
    if by_key.keys().isdisjoint(keys):
        return lines.matched(keys, len(keys), "lattices")
    return [by_key.get(key, "") for key in keys]


def recording_of(key: str) -> str:
    """A key without the number at its end, or two of six digits or more: a segment's times."""
    return re.sub(r"(?:\d{6,}[-_]\d{5})?\d+$", "", key)


def with_sources(lattices: Iterable[Lattice], file: PathLike) -> Iterator[Lattice]:
    """Each lattice with its line of a file, matched as references are."""
    held = list(lattices)
    return _with_lines(held, "text", Sentences.read(file, None, [each.key for each in held]))


def with_recordings(lattices: Iterable[Lattice], script: PathLike) -> Iterator[Lattice]:
    """Each lattice with its recording, matched as references are."""
    files = read_recordings(script)
    return _with_lines(
        lattices, "audio", Sentences(name_of_file(script), [*files.values()], [*files])
    )


def _with_lines(lattices: Iterable[Lattice], name: str, lines: Sentences) -> Iterator[Lattice]:
    held = list(lattices)
    sources = lines.matched([each.key for each in held], len(held), "lattices")
    pairs = zip(held, sources, strict=True)
    return (lattice.with_inputs(**{name: source}) for lattice, source in pairs)
