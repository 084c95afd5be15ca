"""A heat map of a decoder's attention weights."""

import math
from collections.abc import Sequence

from fstlm.files import PathLike, writing
from fstlm.lattice.arrays import Floats
from fstlm.pictures.curves import plot_format

CELL_INCHES = 0.24
MAX_SIDE_INCHES = 12
MAX_LABELS_PER_CELL = 1.5  # how densely an axis may be labelled, per `CELL_INCHES`


def draw_attention(
    attention: Floats, source_labels: Sequence[str], units: Sequence[str], path: PathLike
) -> None:
    """Draw a heat map with a row for each output unit and a column for each source position.

    Args:
        attention: [units, source positions], the weights, from 0 to 1.
        source_labels: the label of each source unit or encoder frame. An empty one gets no tick.
        units: the units that the decoder wrote.
        path: the file to write, whose suffix chooses the format.
    """
    from matplotlib.figure import Figure

    format = plot_format(path)
    width = min(CELL_INCHES * len(source_labels), MAX_SIDE_INCHES)
    height = min(CELL_INCHES * len(units), MAX_SIDE_INCHES)
    figure = Figure(figsize=(width, height))
    panel = figure.add_axes((0, 0, 1, 1))
    panel.imshow(attention, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    panel.xaxis.tick_top()
    panel.set_xticks(*_ticks(source_labels), rotation=90, parse_math=False)
    panel.set_yticks(*_ticks(units), parse_math=False)
    panel.tick_params(length=0)
    with writing(path) as file:
        figure.savefig(file, format=format, dpi=110, bbox_inches="tight")


def _ticks(labels: Sequence[str]) -> tuple[list[int], list[str]]:
    """Return the positions and texts of an axis's ticks, thinned out until they fit."""
    positions = [position for position, label in enumerate(labels) if label]
    stride = math.ceil(len(positions) * CELL_INCHES / MAX_LABELS_PER_CELL / MAX_SIDE_INCHES)
    positions = positions[::stride]
    return positions, [labels[position].replace("</w>", "␣") for position in positions]
