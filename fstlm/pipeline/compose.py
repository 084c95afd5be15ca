"""Making subword lattices to store."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from copy import copy
from functools import partial
from itertools import chain

from fstlm.encoding.composition import compose, split_subword_lattice
from fstlm.encoding.encoding import Encoding
from fstlm.encoding.transducer import Transducer
from fstlm.errors import error_context
from fstlm.files import PathLike
from fstlm.formats.reading import read_lattices
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import Symbols
from fstlm.parallel.choice import open_workers
from fstlm.pipeline.checks import check_has_words
from fstlm.pipeline.streams import attempt


def open_transducer(encoding: Encoding, path: PathLike | None, table: Symbols | None) -> Transducer:
    """The stored transducer, which must suit the encoding and the table; or else a new one."""
    if path is None:
        return Transducer(encoding)
    stored = next(read_lattices(path, format="fst"))
    with error_context(path):
        return Transducer.from_lattice(stored, encoding, table or {})


def subword_lattices(
    lattices: Iterable[Lattice], transducer: Transducer, jobs: int | None, scheduler: str | None
) -> Iterator[Lattice]:
    """Each lattice composed with the transducer. A subword lattice is encoded anew."""
    named = map(check_has_words, lattices)
    workers = open_workers(lambda by_name: partial(copy, transducer), jobs, scheduler)
    if workers is None:
        yield from (attempt(partial(_composed, transducer), each) for each in named)
        return
    with closing(workers):
        yield from chain.from_iterable(workers.map(_all_composed, named))


def _all_composed(transducer: Transducer, lattices: list[Lattice]) -> list[Lattice]:
    return list(subword_lattices(lattices, transducer, None, None))


def _composed(transducer: Transducer, lattice: Lattice) -> Lattice:
    words = split_subword_lattice(lattice)[0] if lattice.is_subword and lattice.arcs else lattice
    return compose(words, transducer)
