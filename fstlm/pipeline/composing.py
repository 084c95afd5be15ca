"""Making subword lattices to store."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from copy import copy
from functools import partial
from itertools import chain

from fstlm.encoding.composition import compose, spell_stored
from fstlm.encoding.encoding import Encoding
from fstlm.encoding.transducer import Transducer
from fstlm.errors import within
from fstlm.files import PathLike
from fstlm.formats.reading import read_lattices
from fstlm.lattice.graph import Lattice
from fstlm.lattice.symbols import Symbols
from fstlm.pipeline.streams import attempt
from fstlm.pipeline.suitability import check_named
from fstlm.pipeline.workers import open_workers


def open_transducer(encoding: Encoding, path: PathLike | None, table: Symbols | None) -> Transducer:
    """The stored transducer, which must suit the encoding and the table; or else a new one."""
    if path is None:
        return Transducer(encoding)
    stored = next(read_lattices(path, format="fst"))
    with within(path):
        return Transducer.from_lattice(stored, encoding, table or {})


def subword_lattices(
    lattices: Iterable[Lattice], transducer: Transducer, jobs: int | None, scheduler: str | None
) -> Iterator[Lattice]:
    """Each lattice composed with the transducer. A subword lattice is encoded anew."""
    named = map(check_named, lattices)
    workers = open_workers(partial(copy, transducer), jobs, scheduler)
    if workers is None:
        yield from (attempt(partial(_composed, transducer), each) for each in named)
        return
    with closing(workers):
        yield from chain.from_iterable(workers.map(_all_composed, named))


def _all_composed(transducer: Transducer, lattices: list[Lattice]) -> list[Lattice]:
    return list(subword_lattices(lattices, transducer, None, None))


def _composed(transducer: Transducer, lattice: Lattice) -> Lattice:
    words = spell_stored(lattice)[0] if lattice.is_subword and lattice.arcs else lattice
    return compose(words, transducer)
