"""Making subword lattices to store."""

from collections.abc import Iterable, Iterator

from fstlm.encoding.composition import compose, spell_stored
from fstlm.encoding.encoding import Encoding
from fstlm.encoding.transducer import Transducer
from fstlm.errors import within
from fstlm.files import PathLike
from fstlm.formats.reading import read_lattices
from fstlm.formats.symbol_tables import read_symbols
from fstlm.lattice.graph import Lattice
from fstlm.pipeline.streams import Tally, transform
from fstlm.pipeline.suitability import check_named


def open_transducer(
    encoding: Encoding, path: PathLike | None, symbols: PathLike | None
) -> Transducer:
    """The stored transducer, which must suit the encoding and the table; or else a new one."""
    if path is None:
        return Transducer(encoding)
    stored, table = (
        next(read_lattices(path, format="fst")),
        read_symbols(symbols) if symbols else {},
    )
    with within(path):
        return Transducer.from_lattice(stored, encoding, table)


def subword_lattices(
    lattices: Iterable[Lattice], transducer: Transducer, tally: Tally
) -> Iterator[Lattice]:
    """Each lattice composed with the transducer. A subword lattice is encoded anew."""

    def composed(lattice: Lattice) -> Lattice:
        words = spell_stored(lattice).lattice if lattice.is_subword and lattice.arcs else lattice
        return compose(words, transducer)

    return transform(map(check_named, lattices), composed, tally)
