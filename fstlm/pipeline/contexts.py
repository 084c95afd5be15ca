"""Giving lattices the sentences that come before them."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.lattice.graph import Lattice
from fstlm.pipeline.evaluation import references_of


def with_contexts(
    lattices: Iterable[Lattice], prompt: str | None, file: PathLike | None, previous: int
) -> Iterator[Lattice]:
    """Each lattice after a prompt, the first pass's `previous` strings, and its line of a file."""
    if previous < 0:
        raise InputError(f"--previous must be 0 or more, not {previous}")
    lines: Iterator[str] = iter(())
    if file is not None:
        lattices = list(lattices)
        lines = (line for (line,) in references_of(file, [each.key for each in lattices], None))
    said: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=previous))
    for lattice in lattices:
        earlier = said[recording_of(lattice.key)] if previous else deque[str]()
        sentences = *(prompt or "").splitlines(), *earlier, next(lines, "")
        yield lattice.with_context(*filter(str.strip, sentences))
        if previous and lattice.acyclic and (best := lattice.best()):
            earlier.append(best.text)


def recording_of(key: str) -> str:
    """A key without the number at its end, or two of six digits or more: a segment's times."""
    return re.sub(r"(?:\d{6,}[-_]\d{5})?\d+$", "", key)
