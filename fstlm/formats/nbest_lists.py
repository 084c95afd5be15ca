"""What the readers of n-best lists share: the lattice of a sentence's list, and missing ids."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from fstlm.formats import columns
from fstlm.formats.lattice_file import check_count, check_score_count
from fstlm.lattice.arrays import Floats
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.constructors import assemble, empty_lattice
from fstlm.lattice.graph import FIRST_PASS
from fstlm.lattice.lattice import Lattice

MAX_ID_GAP = 1000  # ids that are further apart are names, and not line numbers
NUMERIC_ID = re.compile("-?[0-9]{1,18}")


def nbest_lattice(
    key: str,
    texts: Sequence[bytes],
    line_numbers: list[int],
    totals: Floats,
    features: Mapping[str, Floats] | None = None,
) -> Lattice:
    """Build a prefix tree of one sentence's hypotheses, with their costs on the closing arcs.

    Args:
        key: the sentence's id.
        texts: each hypothesis's words, separated by ASCII white space.
        line_numbers: the line that each hypothesis is on.
        totals: [hypotheses], the first-pass costs.
        features: [hypotheses] for each name, further costs. They get weight 0, because a list does
            not give their weights.
    """
    if not texts:
        return empty_lattice(key)
    features = features or {}
    nodes: dict[tuple[int, bytes], int] = {}  # (parent, word) → node; the root is 0
    node_line_numbers: list[int] = []
    end_nodes = []
    for line_number, text in zip(line_numbers, texts, strict=True):
        node = 0
        for word in text.split():
            node = nodes.setdefault((node, word), len(nodes) + 1)
        check_count(len(nodes), "arcs or more")
        node_line_numbers += [line_number] * (len(nodes) - len(node_line_numbers))
        end_nodes.append(node)
    closing_costs = {FIRST_PASS: totals, **features}
    check_score_count(len(closing_costs) * (len(nodes) + len(end_nodes)))

    # There is an arc into each node, and then a closing arc for each hypothesis.
    source = np.array([parent for parent, _ in nodes] + end_nodes)
    target = np.append(np.arange(1, len(nodes) + 1), np.full(len(end_nodes), FINAL))
    words = [word for _, word in nodes] + [b""] * len(end_nodes)
    tape = columns.parse_words(words, node_line_numbers + line_numbers)
    costs = {name: np.append(np.zeros(len(nodes)), cost) for name, cost in closing_costs.items()}
    weights = dict.fromkeys(features, 0.0)
    return assemble(key, 0, source, target, tape, costs, default_weights=weights)


def skipped_sentences(key: str, next_key: str) -> list[Lattice]:
    """Return a lattice with no path for each id between two ids, if those are line numbers."""
    if not (NUMERIC_ID.fullmatch(key) and NUMERIC_ID.fullmatch(next_key)):
        return []
    skipped = range(int(key) + 1, int(next_key))
    return [empty_lattice(str(number)) for number in skipped] if len(skipped) <= MAX_ID_GAP else []
