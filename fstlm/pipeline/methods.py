"""The two methods of turning a lattice's words into units: the FST transform and online look-up.

Both give an EncodedLattice, so one search serves both.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from fstlm.encoding.composition import spell_by_composition, split_subword_lattice
from fstlm.encoding.encoded_lattice import Dictionary, EncodedLattice, Spelling
from fstlm.encoding.tokeniser import AnyEncoding, Tokeniser
from fstlm.encoding.transducer import Transducer
from fstlm.lattice.lattice import Lattice
from fstlm.pipeline.statistics import MethodReport


class Method(ABC):
    """A way to spell lattices for several models. Models with the same encoding share the work.

    Attributes:
        uses_stored_units: Whether a subword lattice's own units are used, and not spelled again.
        report: The time that the method has taken.
    """

    uses_stored_units: bool

    def __init__(self, encodings: Mapping[str, AnyEncoding]) -> None:
        self.report = MethodReport()
        self._fingerprint_by_model = {
            name: encoding.fingerprint for name, encoding in encodings.items()
        }
        self._encoding_by_fingerprint = {
            encoding.fingerprint: encoding for encoding in encodings.values()
        }

    def spell(self, lattice: Lattice) -> EncodedLattice:
        """Return the word lattice with each model's units, from a word or subword lattice."""
        with self.report.total.timed():
            # Until the last step, spellings are keyed by their encoding's fingerprint.
            encoded = self._with_stored_spelling(lattice)
            encoded = self._add_tokeniser_spellings(encoded)
            for fingerprint in self._encoding_by_fingerprint:
                if fingerprint not in encoded.spellings:
                    spelling = self._spell(encoded.lattice, fingerprint)
                    encoded = encoded.with_spelling(fingerprint, spelling)
            spelling_by_model = {
                name: encoded.spellings[fingerprint]
                for name, fingerprint in self._fingerprint_by_model.items()
            }
            return EncodedLattice(encoded.lattice, spelling_by_model)

    def _with_stored_spelling(self, lattice: Lattice) -> EncodedLattice:
        """Return the word lattice, with a subword lattice's units if this method uses them."""
        if not (lattice.tape and lattice.tape.fingerprint):
            return EncodedLattice(lattice, {})
        word_lattice, stored_spelling = split_subword_lattice(lattice)
        spellings = {lattice.tape.fingerprint: stored_spelling} if self.uses_stored_units else {}
        return EncodedLattice(word_lattice, spellings)

    def _add_tokeniser_spellings(self, encoded: EncodedLattice) -> EncodedLattice:
        """Add the spellings of any pretrained tokenisers.

        A tokeniser reads running text, in which a word's units depend on its neighbours. No
        dictionary or transducer of words can hold that, so both methods ask the tokeniser.
        """
        for fingerprint, encoding in self._encoding_by_fingerprint.items():
            if isinstance(encoding, Tokeniser):
                with self.report.spelling.timed():
                    expanded, arc_units = encoding.encode_lattice(encoded.lattice)
                encoded = encoded.take(expanded).with_spelling(fingerprint, Spelling.of(arc_units))
        return encoded

    @abstractmethod
    def _spell(self, lattice: Lattice, fingerprint: str) -> Spelling:
        """Return the units of each arc in the encoding that has this fingerprint."""


class OnlineMethod(Method):
    """Online encoding: each word's units are looked up in a dictionary."""

    uses_stored_units = False

    def __init__(self, encodings: Mapping[str, AnyEncoding]) -> None:
        super().__init__(encodings)
        self._dictionaries = {
            fingerprint: Dictionary(encoding)
            for fingerprint, encoding in self._encoding_by_fingerprint.items()
        }

    def _spell(self, lattice: Lattice, fingerprint: str) -> Spelling:
        with self.report.spelling.timed():
            return self._dictionaries[fingerprint].spell(lattice)


class FstMethod(Method):
    """The FST transform: the word lattice is composed with a word-to-unit transducer."""

    uses_stored_units = True

    def __init__(self, encodings: Mapping[str, AnyEncoding]) -> None:
        super().__init__(encodings)
        self._transducers = {
            fingerprint: Transducer(encoding)
            for fingerprint, encoding in self._encoding_by_fingerprint.items()
        }

    def _spell(self, lattice: Lattice, fingerprint: str) -> Spelling:
        transducer = self._transducers[fingerprint]
        with self.report.compiling.timed():
            transducer.add_missing_words(lattice.vocabulary[0])
        with self.report.spelling.timed():
            return spell_by_composition(lattice, transducer)


# For each value of `--method`, the methods to run, by their names in the report.
METHODS: dict[str, dict[str, type[OnlineMethod | FstMethod]]] = {
    "fst": {"fst": FstMethod},
    "online": {"online": OnlineMethod},
    "both": {"fst": FstMethod, "online": OnlineMethod},
}
