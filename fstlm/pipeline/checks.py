"""Whether a model can be used on a lattice or text, and whether it should."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping

from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.encoding.encoding import LISTED, Encoding, EncodingStats
from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.encoding.transducer import check_encoding
from fstlm.errors import InputError, error_context
from fstlm.lattice.graph import Weights
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.paths import to_end
from fstlm.scorers.loading import SOURCE_FLAGS
from fstlm.scorers.ngram import NgramScorer
from fstlm.scorers.protocol import Scorer
from fstlm.search.ensemble import Ensemble
from fstlm.search.session import max_context_length

log = logging.getLogger(__name__)

# Beyond these margins over the text that an encoding was learned from, a warning is due.
MORE_UNKNOWN = 0.15
TIMES_THE_UNITS = 1.6

NO_WORDS = "has numbers and no words; give their table with --symbols"


def check_has_words(lattice: Lattice) -> Lattice:
    """Refuse labels that have no words."""
    if not lattice.has_symbols:
        raise InputError(f"lattice {lattice.key}: {NO_WORDS}")
    return lattice


def check_call(
    lattices: Iterable[Lattice], models: Ensemble, weights: Weights
) -> Iterator[Lattice]:
    """The lattices. What is amiss with the first that has a path is likely the call's fault."""
    scorers, first = models.scorers, True
    deaf = all(s.backward or s.reads or isinstance(s, NgramScorer) for s in scorers.values())
    for lattice in lattices:
        if lattice.arcs and first:
            with error_context(f"lattice {lattice.key}"):
                check_words(lattice, models.encodings.values())
                check_source(lattice, scorers, measure=False)
            models.unscored(lattice).check_weights(weights)
            for name in sorted(scorers.keys() & lattice.costs.keys()):
                log.warning("the model's costs replace those that the lattices call %r", name)
            first = False
        if lattice.context and deaf:
            log.warning("context is left unread: n-gram, backward and attention models read none")
            deaf = False
        yield lattice


def check_words(lattice: Lattice, encodings: Collection[AnyEncoding]) -> None:
    """Refuse those too, and the units of an encoding that is none of these."""
    if not lattice.has_symbols:
        raise InputError(NO_WORDS)
    composable = [each for each in encodings if isinstance(each, Encoding) and each.kind != LISTED]
    if lattice.tape and (fingerprint := lattice.tape.fingerprint) and composable:
        check_encoding(lattice, max(composable, key=lambda each: each.fingerprint == fingerprint))


def check_source(lattice: Lattice, scorers: Mapping[str, Scorer], measure: bool = True) -> None:
    """Refuse a lattice that lacks the source that a model reads, or whose source is too long."""
    for name, scorer in scorers.items():
        if not scorer.reads:
            continue
        source = lattice.source_for(scorer.reads)
        if source is None:
            flag = SOURCE_FLAGS.get(scorer.reads, f"with_inputs({scorer.reads}=...)")
            raise InputError(f"has no source, which the model {name} reads; give it with {flag}")
        if measure and scorer.reads in SOURCE_FLAGS:
            scorer.max_output_length(source)


def check_length(encoded: EncodedLattice, name: str, scorer: Scorer) -> None:
    """Refuse a lattice with a path that the model cannot read to its end."""
    lattice, length = encoded.lattice, encoded.spellings[name].length
    room = scorer.max_units - 1 - max_context_length(scorer) * bool(lattice.context)
    if length.sum() > room and (longest := -to_end(lattice, -length.astype(float))[0][0]) > room:
        raise InputError(
            f"has a path of {longest:.0f} units, and {name} has room for {room}"
            + " after the half that is kept for context" * bool(lattice.context)
        )


def warn_if_unsuited(fit: EncodingStats, encoding: AnyEncoding, model: str = "the model") -> bool:
    """Say so, and return True, if these words look unlike those that the encoding knows."""
    usual = encoding.fit
    too_long = usual.words > 0 and fit.units_per_word > usual.units_per_word * TIMES_THE_UNITS
    unsuited = too_long or fit.unknown_rate > usual.unknown_rate + MORE_UNKNOWN
    if unsuited:
        against = (
            f", against {usual.unknown_rate:.1%} and {usual.units_per_word:.2f} in its own text"
        )
        log.warning(
            "%.1f%% of these words are unknown to %s, and they take %.2f units per word%s; is it "
            "for another language or tokenisation?",
            *(100 * fit.unknown_rate, model, fit.units_per_word, against * (usual.words > 0)),
        )
    return unsuited
