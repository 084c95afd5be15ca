"""The two ways into the search: online encoding, and the FST transform."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from fstlm.encoding.composition import spell_by_composition, split_subword_lattice
from fstlm.encoding.encoded_lattice import Dictionary, EncodedLattice, Spelling
from fstlm.encoding.running_text import split_by_place
from fstlm.encoding.tokeniser import AnyEncoding, Tokeniser
from fstlm.encoding.transducer import Transducer
from fstlm.lattice.lattice import Lattice
from fstlm.pipeline.statistics import MethodReport


class Method(ABC):
    """Spells lattices for several models, once for each encoding among them."""

    uses_stored_units: bool

    def __init__(self, encodings: Mapping[str, AnyEncoding]) -> None:
        self.report = MethodReport()
        self._fingerprints = {name: each.fingerprint for name, each in encodings.items()}
        self._encodings = {each.fingerprint: each for each in encodings.values()}

    def spell(self, lattice: Lattice) -> EncodedLattice:
        """The word lattice with its units, from a word lattice or a stored subword lattice."""
        with self.report.whole.timed():
            known = EncodedLattice(lattice, {})  # here spellings go by their encoding's fingerprint
            if lattice.tape and lattice.tape.fingerprint:
                words, stored = split_subword_lattice(lattice)
                usable = {lattice.tape.fingerprint: stored} if self.uses_stored_units else {}
                known = EncodedLattice(words, usable)
            encodings = self._encodings.items()
            if tokenisers := {key: each for key, each in encodings if isinstance(each, Tokeniser)}:
                split, pieces = split_by_place(known.lattice)
                known = known.take(split)
                for key, tokeniser in tokenisers.items():
                    placed = tokeniser.relabelled(known.lattice, pieces)
                    known = known.with_spelling(key, self._spell(placed, key))
            for key in self._encodings:
                if key not in known.spellings:
                    known = known.with_spelling(key, self._spell(known.lattice, key))
            by_name = {name: known.spellings[key] for name, key in self._fingerprints.items()}
            return EncodedLattice(known.lattice, by_name)

    @abstractmethod
    def _spell(self, lattice: Lattice, fingerprint: str) -> Spelling: ...


class Online(Method):
    """Looks each word up."""

    uses_stored_units = False

    def __init__(self, encodings: Mapping[str, AnyEncoding]) -> None:
        super().__init__(encodings)
        self._dictionaries = {key: Dictionary(each) for key, each in self._encodings.items()}

    def _spell(self, lattice: Lattice, fingerprint: str) -> Spelling:
        with self.report.spelling.timed():
            return self._dictionaries[fingerprint].spell(lattice)


class Transform(Method):
    """Composes each word lattice with each encoding's mapping transducer."""

    uses_stored_units = True

    def __init__(self, encodings: Mapping[str, AnyEncoding]) -> None:
        super().__init__(encodings)
        self._transducers = {key: Transducer(each) for key, each in self._encodings.items()}

    def _spell(self, lattice: Lattice, fingerprint: str) -> Spelling:
        with self.report.compiling.timed():
            self._transducers[fingerprint].cover(lattice.vocabulary[0])
        with self.report.spelling.timed():
            return spell_by_composition(lattice, self._transducers[fingerprint])


METHODS: dict[str, dict[str, type[Online | Transform]]] = {
    "fst": {"fst": Transform},
    "online": {"online": Online},
    "both": {"fst": Transform, "online": Online},
}
