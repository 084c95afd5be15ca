"""A word lattice, subword lattice or transducer as a Graphviz picture."""

from pathlib import Path

import graphviz
import numpy as np
import pygraphviz

from fstlm.errors import InputError
from fstlm.files import PathLike, standard_error_closed, writing
from fstlm.lattice.graph import Lattice, name_of
from fstlm.lattice.paths import best_path
from fstlm.lattice.prune import prune_to_size

ARCS = 40
FORMATS = ("svg", "png", "pdf", "dot")
LONGEST_LABEL = 60
FONT = {"fontname": "Helvetica", "fontsize": "11"}
PLAIN = {"color": "#8a929b", "fontcolor": "#3b434b"}
MARKED = {"color": "#0b62c4", "fontcolor": "#0b62c4", "penwidth": "2.2"}


def draw(lattice: Lattice, path: PathLike, *, arcs: int = ARCS) -> None:
    """Write a picture, as `.svg`, `.png`, `.pdf` or `.dot`, with the best path marked.

    A larger lattice is pruned to its best paths that fit in `arcs` arcs.
    """
    format = Path(path).suffix[1:].lower() if str(path) != "-" else "svg"
    if format not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in .{', .'.join(FORMATS)}")
    picture = render(lattice, format, arcs)
    with writing(path) as file:
        file.write(picture)


def render(lattice: Lattice, format: str, arcs: int = ARCS) -> bytes:
    source = _graph(lattice, arcs).source
    if format == "dot":
        return source.encode()
    with standard_error_closed():  # its Fontconfig warns about newer systems' settings
        return pygraphviz.AGraph(string=source).draw(format=format, prog="dot")


def _graph(whole: Lattice, arcs: int) -> graphviz.Digraph:
    lattice = prune_to_size(whole, arcs)
    graph = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "ranksep": "0.15", "nodesep": "0.2", "pad": "0.15", **FONT},
        node_attr={"shape": "circle", "label": "", "width": "0.16", **FONT, **PLAIN},
        edge_attr={"arrowsize": "0.6", **FONT, **PLAIN},
    )
    graph.attr(label=_caption(whole, lattice), labelloc="t", labeljust="l")
    if not lattice.arcs:
        return graph
    costs, best = lattice.weigh(), np.zeros(lattice.arcs, np.bool_)
    best[best_path(lattice)] = True
    # Arcs back to the start lead to a second drawing of it, or a transducer's loops would pile up.
    copies = ["0", "again"] if (lattice.target == 0).any() else ["0"]
    for name in copies:
        graph.node(name, style="filled", fillcolor=MARKED["color"], **MARKED)
    for arc in range(lattice.arcs):
        source, target = str(lattice.source[arc]), str(lattice.target[arc] or "again")
        style = MARKED if best[arc] else {}
        cost = f"{costs[arc]:.2f}" if round(costs[arc], 2) else ""
        if lattice.target[arc] == lattice.end:
            graph.node(source, shape="doublecircle", xlabel=cost, **style)
            continue
        label = " / ".join(filter(None, (_symbols(lattice, arc), cost)))
        graph.edge(source, target, _text(label), weight="4" if best[arc] else "1", **style)
        if best[arc]:
            graph.node(target, **style)
    return graph


def _symbols(lattice: Lattice, arc: int) -> str:
    """An arc's word; for a transducer its input and its output."""
    sides = [(lattice.labels, lattice.symbols)]
    if lattice.tape:
        sides.insert(lattice.is_subword, (lattice.tape.labels, lattice.tape.symbols))
    names = [name_of(int(labels[arc]), table) if labels[arc] else "ε" for labels, table in sides]
    return " : ".join(n if len(n) <= LONGEST_LABEL else n[:LONGEST_LABEL] + "…" for n in names)


def _caption(whole: Lattice, shown: Lattice) -> str:
    if not whole.arcs:
        return _text(f"{whole.key}: no path")
    kept, every = (np.count_nonzero(each.target != each.end) for each in (shown, whole))
    size = f"{every} arcs" if kept == every else f"{kept} of {every} arcs"
    cost = shown.weigh()[best_path(shown)].sum()
    again = "; the filled states are one state" if (shown.target == 0).any() else ""
    return _text(f"{whole.key}: {size}; the best path, in blue, costs {cost:.2f}{again}")


def _text(text: str) -> str:
    """Graphviz would read backslashes, entities and `<...>` as markup."""
    visible = "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)
    return graphviz.escape(visible.replace("&", "&amp;"))
