"""How a metric depends on each weight."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fstlm.errors import InputError
from fstlm.files import PathLike, writing
from fstlm.lattice.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
MAX_COLUMNS = 3


class Curve(NamedTuple):
    """The metric is `scores[n]` while the weight is between `edges[n]` and `edges[n + 1]`."""

    name: str
    chosen: float
    edges: Floats
    scores: Floats


@contextmanager
def plotting(path: PathLike | None, metric: str) -> Iterator[list[Curve]]:
    """Curves that are drawn at the end of the block. A path that will not do fails at its start."""
    curves: list[Curve] = []
    if path is None:
        yield curves
        return
    format = format_of(path)
    with writing(path) as file:
        yield curves
        _figure(curves, metric).savefig(file, format=format, dpi=110)


def format_of(path: PathLike) -> str:
    format = Path(path).suffix.removeprefix(".").lower()
    if format not in FORMATS:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join(FORMATS)}")
    return format


def _figure(curves: Sequence[Curve], metric: str) -> "Figure":
    """A panel for each weight, with the chosen value marked."""
    from matplotlib.figure import Figure

    rows = -(-len(curves) // MAX_COLUMNS)
    columns = -(-len(curves) // rows)
    figure = Figure(figsize=(3.6 * columns, 3 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for panel, curve in zip(panels.flat, curves, strict=False):
        panel.stairs(curve.scores, curve.edges, baseline=None, color="C0")
        panel.axvline(curve.chosen, color="C3", linestyle="--", linewidth=1)
        panel.set_xlabel(f"weight of {curve.name} (chosen: {curve.chosen:.3g})", parse_math=False)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    for panel in panels.flat[len(curves) :]:
        panel.set_visible(False)
    for panel in panels[:, 0]:
        panel.set_ylabel(metric)
    return figure
