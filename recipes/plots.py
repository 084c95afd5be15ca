"""The recipes' line plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Point = tuple[float, float, str]  # x, y and a label
Curves = Mapping[str, Sequence[Point]]  # by name

MARKERS = "os^Dv<>"


def plot(
    path: Path,
    curves: Curves,
    x_label: str,
    y_label: str,
    log_axes: str = "",
) -> None:
    """Draw a line for each named curve. `log_axes` names the logarithmic axes: "x", "y" or "xy"."""
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    _draw(figure.subplots(), curves, x_label, y_label, log_axes)
    figure.savefig(path, dpi=110)


def plot_panels(
    path: Path, panels: Mapping[str, Curves], x_label: str, y_label: str, log_axes: str = ""
) -> None:
    """Draw plots side by side under their titles. A curve has the same style in all of them."""
    figure = Figure(figsize=(6 * len(panels), 4.8), layout="constrained")
    names = dict.fromkeys(name for curves in panels.values() for name in curves)
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, curves) in zip(row, panels.items(), strict=True):
        _draw(axes, {name: curves.get(name, ()) for name in names}, x_label, y_label, log_axes)
        axes.set_title(title)
        axes.legend().remove()
    handles, labels = row[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(names), frameon=False)
    figure.savefig(path, dpi=100)


def _draw(axes: Axes, curves: Curves, x_label: str, y_label: str, log_axes: str) -> None:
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
