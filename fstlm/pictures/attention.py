"""A decoder's attention, as a grid of shades."""

from collections.abc import Sequence

from fstlm.files import PathLike, writing
from fstlm.lattice.arrays import Floats
from fstlm.pictures.curves import format_of

CELL = 0.24  # inches


def draw_attention(
    attention: Floats, places: Sequence[str], units: Sequence[str], path: PathLike
) -> None:
    """A row for each unit that was written, and a column for each place of the source."""
    from matplotlib.figure import Figure

    format = format_of(path)
    width = CELL * (len(places) if all(places) else len(places) / 2)
    figure = Figure(figsize=(width, CELL * len(units)))
    panel = figure.add_axes((0, 0, 1, 1))
    panel.imshow(attention, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    panel.xaxis.tick_top()
    panel.set_xticks(range(len(places)), _shown(places), rotation=90, parse_math=False)
    panel.set_yticks(range(len(units)), _shown(units), parse_math=False)
    panel.tick_params(length=0)
    with writing(path) as file:
        figure.savefig(file, format=format, dpi=110, bbox_inches="tight")


def _shown(units: Sequence[str]) -> list[str]:
    return [unit.replace("</w>", "␣") for unit in units]
