"""A decoder's attention, as a grid of shades."""

import math
from collections.abc import Sequence

from fstlm.files import PathLike, writing
from fstlm.lattice.arrays import Floats
from fstlm.pictures.curves import format_of

CELL, LARGEST = 0.24, 12  # inches


def draw_attention(
    attention: Floats, places: Sequence[str], units: Sequence[str], path: PathLike
) -> None:
    """A row for each unit that was written, and a column for each place of the source."""
    from matplotlib.figure import Figure

    format = format_of(path)
    width, height = (min(CELL * len(side), LARGEST) for side in (places, units))
    figure = Figure(figsize=(width, height))
    panel = figure.add_axes((0, 0, 1, 1))
    panel.imshow(attention, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    panel.xaxis.tick_top()
    panel.set_xticks(*_ticks(places), rotation=90, parse_math=False)
    panel.set_yticks(*_ticks(units), parse_math=False)
    panel.tick_params(length=0)
    with writing(path) as file:
        figure.savefig(file, format=format, dpi=110, bbox_inches="tight")


def _ticks(labels: Sequence[str]) -> tuple[list[int], list[str]]:
    """As many as there is room for."""
    places = [place for place, label in enumerate(labels) if label]
    places = places[:: math.ceil(len(places) * CELL / 1.5 / LARGEST)]
    return places, [labels[place].replace("</w>", "␣") for place in places]
