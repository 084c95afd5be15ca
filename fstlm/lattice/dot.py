"""A word lattice, subword lattice or transducer as a Graphviz graph, laid out by dot."""

from collections.abc import Mapping, Sequence

import graphviz
import numpy as np
import pygraphviz

from fstlm.files import silenced_stderr
from fstlm.lattice.arrays import Ints
from fstlm.lattice.graph import Graph, name_of
from fstlm.lattice.paths import best_path
from fstlm.lattice.prune import within_size

ARCS = 40
MAX_LABEL_LENGTH = 60
FONT = {"fontname": "Helvetica", "fontsize": "11"}
PLAIN = {"color": "#8a929b", "fontcolor": "#3b434b"}
MARKED = {"color": "#0b62c4", "fontcolor": "#0b62c4", "penwidth": "2.2"}
# By whether an arc is on the old path, and on the new.
COMPARED = {
    (False, False): {},
    (False, True): MARKED | {"class": "new"},
    (True, False): MARKED
    | {"color": "#c2500a", "fontcolor": "#c2500a", "style": "dashed", "class": "old"},
    (True, True): MARKED | {"color": "#1b2127", "fontcolor": "#1b2127", "class": "both"},
}

OTHER_ARCS = 20  # beside two paths that are compared


def render(lattice: Graph, format: str, arcs: int = ARCS) -> bytes:
    graph, caption = _empty_graph(), f"{lattice.key}: no path"
    if lattice.arcs:
        best = best_path(lattice)
        kept = within_size(lattice, arcs, [best])
        shown = lattice.take(*kept)
        _add(graph, shown, [MARKED if on else {} for on in np.isin(kept.arcs, best)])
        caption = _caption(lattice, shown)
    graph.attr(label=_text(caption), labelloc="t", labeljust="l")
    return _laid_out(graph, format)


def render_change(lattice: Graph, old: Ints, new: Ints) -> str:
    """As SVG: two paths, given as their arcs, among the best others."""
    kept = within_size(lattice, len(np.union1d(old, new)) + OTHER_ARCS, [old, new])
    graph, marks = (
        _empty_graph(),
        zip(np.isin(kept.arcs, old), np.isin(kept.arcs, new), strict=True),
    )
    _add(graph, lattice.take(*kept), [COMPARED[mark] for mark in marks])
    return _laid_out(graph, "svg").decode()


def _laid_out(graph: graphviz.Digraph, format: str) -> bytes:
    if format == "dot":
        return graph.source.encode()
    with silenced_stderr():  # its Fontconfig warns about newer systems' settings
        return pygraphviz.AGraph(string=graph.source).draw(format=format, prog="dot")


def _empty_graph() -> graphviz.Digraph:
    return graphviz.Digraph(
        graph_attr={"rankdir": "LR", "ranksep": "0.15", "nodesep": "0.2", "pad": "0.15", **FONT},
        node_attr={"shape": "circle", "label": "", "width": "0.16", **FONT, **PLAIN},
        edge_attr={"arrowsize": "0.6", **FONT, **PLAIN},
    )


def _add(graph: graphviz.Digraph, lattice: Graph, styles: Sequence[Mapping[str, str]]) -> None:
    # Arcs back to the start lead to a second drawing of it, or a transducer's loops would pile up.
    for name in ["0", "again"] if (lattice.target == 0).any() else ["0"]:
        graph.node(name, style="filled", fillcolor=MARKED["color"], **MARKED)
    for arc, (weighed, style) in enumerate(zip(lattice.weighted_costs(), styles, strict=True)):
        source, target = str(lattice.source[arc]), str(lattice.target[arc] or "again")
        cost = f"{weighed:.2f}" if round(weighed, 2) else ""
        outline = {name: value for name, value in style.items() if name in MARKED}
        if lattice.target[arc] == lattice.end:
            graph.node(source, shape="doublecircle", xlabel=cost, **outline)
            continue
        label = " / ".join(filter(None, (_symbols(lattice, arc), cost)))
        graph.edge(source, target, _text(label), weight="4" if style else "1", **style)
        if style:
            graph.node(target, **outline)


def _symbols(lattice: Graph, arc: int) -> str:
    """An arc's word; for a transducer its input and its output."""
    sides = [(lattice.labels, lattice.symbols)]
    if lattice.tape:
        sides.insert(lattice.is_subword, (lattice.tape.labels, lattice.tape.symbols))
    names = [name_of(int(labels[arc]), table) if labels[arc] else "ε" for labels, table in sides]
    return " : ".join(
        n if len(n) <= MAX_LABEL_LENGTH else n[:MAX_LABEL_LENGTH] + "…" for n in names
    )


def _caption(whole: Graph, shown: Graph) -> str:
    kept, every = (np.count_nonzero(each.target != each.end) for each in (shown, whole))
    size = f"{every} arcs" if kept == every else f"{kept} of {every} arcs"
    cost = shown.weighted_costs()[best_path(shown)].sum()
    again = "; the filled states are one state" if (shown.target == 0).any() else ""
    return f"{whole.key}: {size}; the best path, in blue, costs {cost:.2f}{again}"


def _text(text: str) -> str:
    """Graphviz would read backslashes, entities and `<...>` as markup."""
    visible = "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)
    return graphviz.escape(visible.replace("&", "&amp;"))
