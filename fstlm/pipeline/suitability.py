"""Whether a model can be used on a lattice or text, and whether it should."""

import logging

from fstlm.encoding.encoding import Encoding, Fit
from fstlm.encoding.transducer import check_encoding
from fstlm.errors import InputError
from fstlm.lattice.graph import Lattice

log = logging.getLogger(__name__)

# Beyond these margins over the text that an encoding was learned from, a warning is due.
MORE_UNKNOWN = 0.15
TIMES_THE_UNITS = 1.6

NO_WORDS = "has numbers and no words; give their table with --symbols"


def check_named(lattice: Lattice) -> Lattice:
    """Refuse labels that have no words."""
    if not lattice.is_named:
        raise InputError(f"lattice {lattice.key}: {NO_WORDS}")
    return lattice


def check_words(lattice: Lattice, encoding: Encoding) -> None:
    """Refuse those too, and the units of another encoding."""
    if not lattice.is_named:
        raise InputError(NO_WORDS)
    if lattice.is_subword:
        check_encoding(lattice, encoding)


def warn_if_unsuited(fit: Fit, encoding: Encoding) -> bool:
    """Say so, and return True, if these words look unlike those that the encoding knows."""
    usual = encoding.fit
    unsuited = (
        fit.unknown_rate > usual.unknown_rate + MORE_UNKNOWN
        or fit.units_per_word > usual.units_per_word * TIMES_THE_UNITS
    )
    if unsuited:
        log.warning(
            "%.1f%% of these words are unknown to the model, and they take %.2f units per word, "
            "against %.1f%% and %.2f in its own text; is it for another language or tokenisation?",
            *(100 * fit.unknown_rate, fit.units_per_word),
            *(100 * usual.unknown_rate, usual.units_per_word),
        )
    return unsuited
