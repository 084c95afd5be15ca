"""The two ways into the search: online encoding, and the FST transform."""

from typing import Protocol

from fstlm.encoding.composition import spell_by_composition, spell_stored
from fstlm.encoding.encoding import Encoding
from fstlm.encoding.spelled import Dictionary, Spelled
from fstlm.encoding.transducer import Transducer
from fstlm.lattice.graph import Lattice
from fstlm.pipeline.report import MethodReport


class Method(Protocol):
    report: MethodReport

    def spell(self, lattice: Lattice) -> Spelled:
        """The word lattice with its units, from a word lattice or a stored subword lattice."""


class Online:
    """Looks each word up, whatever units a lattice may have stored."""

    def __init__(self, encoding: Encoding) -> None:
        self.report = MethodReport()
        self._dictionary = Dictionary(encoding)

    def spell(self, lattice: Lattice) -> Spelled:
        with self.report.whole.timed(), self.report.spelling.timed():
            words = spell_stored(lattice).lattice if lattice.is_subword else lattice
            return self._dictionary.spell(words)


class Transform:
    """Composes each word lattice with the mapping transducer."""

    def __init__(self, encoding: Encoding) -> None:
        self.report = MethodReport()
        self._transducer = Transducer(encoding)

    def spell(self, lattice: Lattice) -> Spelled:
        with self.report.whole.timed():
            if lattice.is_subword:
                return spell_stored(lattice)
            with self.report.compiling.timed():
                self._transducer.cover(lattice.vocabulary[0])
            with self.report.spelling.timed():
                return spell_by_composition(lattice, self._transducer)


METHODS: dict[str, dict[str, type[Online | Transform]]] = {
    "fst": {"fst": Transform},
    "online": {"online": Online},
    "both": {"fst": Transform, "online": Online},
}
