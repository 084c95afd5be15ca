"""Writing HTK's Standard Lattice Format, with words on links and every score kept apart."""

from itertools import chain, count

import numpy as np

from fstlm.formats.arc_types import GRAPH
from fstlm.formats.slf import MARKS, NULL, SCORES
from fstlm.formats.slf_fields import escaped
from fstlm.lattice.graph import WORDS, name_of
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import NON_WORDS


def slf_bytes(lattice: Lattice) -> bytes:
    header = ["VERSION=1.1", f"UTTERANCE={escaped(lattice.key)}"]
    if not lattice.arcs:
        return "\n".join([*header, "N=0 L=0", ""]).encode()
    weights, (arcs, last) = lattice.weights(), lattice.to_last_state()
    # A reader charges marks such as `<s>` the word penalty, so they go unless that is meant.
    keep_marks = weights.get(MARKS, 0) == weights[WORDS]
    slots = _slots({n: weights[n] for n in lattice.costs if n != MARKS or not keep_marks})
    for slot, name in slots.items():
        scale = SCORES[slot][1] if slot in SCORES else f"{slot}scale"
        header.append(f"{scale}={weights[name]!r} {slot}name={escaped(name)}")
    header += [f"wdpenalty={0 - weights[WORDS]!r}", f"start=0 end={last}", f"N={last + 1} L={arcs}"]

    nodes = [f"I={state}" for state in range(last + 1)]
    if lattice.times is not None:
        clock = np.zeros(lattice.states)
        np.maximum.at(clock, lattice.target, lattice.times[:, 1])
        clock[lattice.source] = lattice.times[:, 0]
        nodes = [f"{node}\tt={time:.9g}" for node, time in zip(nodes, clock, strict=False)]

    words = {label: name_of(label, lattice.symbols) for label in set(lattice.labels.tolist())}
    for label, word in words.items():
        words[label] = NULL if word in NON_WORDS and not (label and keep_marks) else escaped(word)
    layout = "J=%d\tS=%d\tE=%d\tW=%s" + "".join(f"\t{slot}=%.10g" for slot in slots)
    fields = [
        lattice.source.tolist(),
        lattice.target.tolist(),
        map(words.get, lattice.labels.tolist()),
    ]
    fields += [(0 - lattice.costs[name]).tolist() for name in slots.values()]
    links = (layout % row for row in zip(range(arcs), *fields, strict=False))
    return "\n".join([*header, *nodes, *links, ""]).encode()


def _slots(weights: dict[str, float]) -> dict[str, str]:
    """The score in each field of a link.

    All tools add up `a`, `l` and `r`, so scores that count take any of those that are free.
    """
    usual = {SCORES[slot][0]: slot for slot in "alr"} | {GRAPH: "l"}
    slots = {usual[name]: name for name in weights if name in usual}
    free = chain((slot for slot in "alr" if slot not in slots), (f"x{n}" for n in count(1)))
    for name in sorted(weights, key=lambda name: not weights[name]):
        if name not in slots.values():
            slots[next(free)] = name
    return slots
