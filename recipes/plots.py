"""The recipes' line plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import ticker
from matplotlib.figure import Figure

Point = tuple[float, float, str]  # x, y and a label

MARKERS = "os^Dv<>"


def plot(
    path: Path,
    curves: Mapping[str, Sequence[Point]],
    x_label: str,
    y_label: str,
    log_axes: str = "",
) -> None:
    """Draw a line for each named curve. `log_axes` names the logarithmic axes: "x", "y" or "xy"."""
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, points), marker in zip(curves.items(), MARKERS, strict=False):
        xs = [x for x, _, _ in points]
        ys = [y for _, y, _ in points]
        (line,) = axes.plot(xs, ys, f"{marker}-", label=name)
        colour = line.get_color()
        for x, y, label in points:
            axes.annotate(
                label, (x, y), (5, 4), textcoords="offset points", color=colour, fontsize=8
            )
    axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, steps=(1, 2, 5, 10)))
    axes.set(xlabel=x_label, ylabel=y_label)
    for name in log_axes:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(ticker.NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
