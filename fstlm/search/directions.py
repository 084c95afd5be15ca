"""Searching with models that read in either direction."""

from collections.abc import Iterable, Sequence

from fstlm.encoding.spelled import Spelled
from fstlm.lattice.order import arrange
from fstlm.search.beam import Readers, search


def scale_of(spelled: Sequence[Spelled], names: Iterable[str]) -> float:
    """How much these scores weigh together."""
    weights = spelled[0].lattice.weights()
    return sum(abs(weights[name]) for name in names)


def rescored(
    spelled: Sequence[Spelled], readers: Readers, beam: float, every_arc: bool
) -> Sequence[Spelled]:
    """The lattices with the models' costs, as `Trellis.lattices` describes them.

    Forward models search first, and the heaviest also stands in for the backward ones. Those then
    search the reverse of what that leaves.
    """
    backward = {name: reader for name, reader in readers.items() if reader.scorer.backward}
    if forward := {name: reader for name, reader in readers.items() if name not in backward}:
        weights, scale = spelled[0].lattice.weights(), scale_of(spelled, readers)
        heaviest = max(forward, key=weights.__getitem__)
        stand_in = {heaviest: sum(weights[name] for name in (heaviest, *backward))}
        trellis = search([each.with_weights(stand_in) for each in spelled], forward, beam, scale)
        own = {heaviest: weights[heaviest]}
        spelled = [each.with_weights(own) for each in trellis.lattices(every_arc)]
    if backward:
        trellis = search(list(map(_reversed, spelled)), backward, beam, scale_of(spelled, backward))
        spelled = list(map(_reversed, trellis.lattices(every_arc)))
    return spelled


def _reversed(spelled: Spelled) -> Spelled:
    lattice, end = spelled.lattice, spelled.lattice.end
    return spelled.take(arrange(end - lattice.target, end - lattice.source, 0, end))
