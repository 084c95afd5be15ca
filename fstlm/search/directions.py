"""Searching with models that read in either direction."""

from collections.abc import Iterable, Sequence

from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.lattice.order import arrange
from fstlm.search.lattice_search import Sessions, search


def scale_of(encoded: Sequence[EncodedLattice], names: Iterable[str]) -> float:
    """How much these scores weigh together."""
    weights = encoded[0].lattice.weights()
    return sum(abs(weights[name]) for name in names)


def rescored(
    encoded: Sequence[EncodedLattice], sessions: Sessions, beam: float, every_arc: bool
) -> Sequence[EncodedLattice]:
    """The lattices with the models' costs, as `Trellis.lattices` describes them.

    Forward models search first, and the heaviest also stands in for the backward ones. Those then
    search the reverse of what that leaves.
    """
    backward = {name: session for name, session in sessions.items() if session.scorer.backward}
    if forward := {name: session for name, session in sessions.items() if name not in backward}:
        weights, scale = encoded[0].lattice.weights(), scale_of(encoded, sessions)
        heaviest = max(forward, key=weights.__getitem__)
        stand_in = {heaviest: sum(weights[name] for name in (heaviest, *backward))}
        trellis = search([each.with_weights(stand_in) for each in encoded], forward, beam, scale)
        own = {heaviest: weights[heaviest]}
        encoded = [each.with_weights(own) for each in trellis.lattices(every_arc)]
    if backward:
        trellis = search(list(map(_reversed, encoded)), backward, beam, scale_of(encoded, backward))
        encoded = list(map(_reversed, trellis.lattices(every_arc)))
    return encoded


def _reversed(encoded: EncodedLattice) -> EncodedLattice:
    lattice, end = encoded.lattice, encoded.lattice.end
    return encoded.take(arrange(end - lattice.target, end - lattice.source, 0, end))
