"""How a metric depends on each weight."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fstlm.errors import InputError
from fstlm.files import PathLike, writing
from fstlm.lattice.arrays import Floats

FORMATS = ("png", "svg", "pdf")
MOST_COLUMNS = 3


class Curve(NamedTuple):
    """The metric is `scores[n]` while the weight is between `edges[n]` and `edges[n + 1]`."""

    name: str
    chosen: float
    edges: Floats
    scores: Floats


def plot_format(path: PathLike) -> str:
    format = Path(path).suffix.removeprefix(".").lower()
    if format not in FORMATS:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join(FORMATS)}")
    return format


def plot_curves(curves: Sequence[Curve], metric: str, path: PathLike) -> None:
    """A panel for each weight, with the chosen value marked."""
    from matplotlib.figure import Figure

    rows = -(-len(curves) // MOST_COLUMNS)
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
    with writing(path) as file:
        figure.savefig(file, format=plot_format(path), dpi=110)
