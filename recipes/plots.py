"""The recipes' line plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure

Point = tuple[float, float, str]  # x, y and a label


def plot(path: Path, curves: Mapping[str, Sequence[Point]], x: str, y: str, log: str = "") -> None:
    """`log` names the axes that are logarithmic."""
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, points), marker in zip(curves.items(), "os^Dv<>", strict=False):
        (line,) = axes.plot(
            [p[0] for p in points], [p[1] for p in points], f"{marker}-", label=name
        )
        for *place, label in points:
            style: dict[str, Any] = {
                "xytext": (5, 4),
                "textcoords": "offset points",
                "color": line.get_color(),
            }
            axes.annotate(label, (place[0], place[1]), fontsize=8, **style)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=(1, 2, 5, 10)))
    axes.set(xlabel=x, ylabel=y, **{f"{name}scale": "log" for name in log})
    for axis in (getattr(axes, f"{name}axis") for name in log):
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(ticker.NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
