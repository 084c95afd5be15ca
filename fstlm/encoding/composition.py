"""The subword lattice H = L ∘ M, which keeps the words on its input side."""

from dataclasses import replace

import numpy as np
import pywrapfst

from fstlm.encoding.encoded_lattice import Spelling
from fstlm.encoding.transducer import Transducer
from fstlm.lattice.arrays import Flags, Ints, offsets
from fstlm.lattice.fst import ArcTable
from fstlm.lattice.graph import Tape
from fstlm.lattice.kernel import kernel
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.order import arrange
from fstlm.lattice.symbols import symbols_in_use


def compose(lattice: Lattice, transducer: Transducer) -> Lattice:
    """H as a lattice: a word and its costs are on the arc of its first unit."""
    if lattice.arcs:
        table = _compose_numbered(lattice, transducer)
        tree = arrange(table.source, table.target, table.start, int(table.finals.argmin()))
        numbers, units = table.inputs[tree.arcs], table.outputs[tree.arcs]
        copies = lattice.take(numbers - 1, tree.source, tree.target, tree.acyclic)
        lattice = replace(
            copies,
            times=None,
            alignment=None,
            labels=copies.labels * (numbers > 0),
            costs={name: np.where(numbers > 0, cost, 0) for name, cost in copies.costs.items()},
        )
    else:
        units = lattice.labels
    tape = Tape(*symbols_in_use(units, transducer.unit_symbols), transducer.encoding.fingerprint)
    return replace(lattice, tape=tape)


def spell_by_composition(lattice: Lattice, transducer: Transducer) -> Spelling:
    """The FST transform: each word arc gets the units on its chain of arcs in H."""
    table = _compose_numbered(lattice, transducer)
    heads = np.flatnonzero(table.inputs)
    heads = heads[np.argsort(table.inputs[heads], kind="stable")]
    inside = np.zeros(len(table.finals), np.bool_)
    inside[table.source[table.inputs == 0]] = True
    first_arc = np.searchsorted(table.source, np.arange(len(inside)))
    units, lengths, _ = _trace(heads, inside, first_arc, table.target, table.outputs)
    owners = table.inputs[heads] - 1 if len(heads) > lattice.arcs else None
    return Spelling(units, offsets(lengths)[:-1], lengths, owners)


def split_subword_lattice(subword: Lattice) -> tuple[Lattice, Spelling]:
    """The word lattice within a subword lattice that has a path, and its units."""
    assert subword.tape is not None
    only_arc = subword.first_arc[:-2]
    inside = (np.diff(subword.first_arc[:-1]) == 1) & (subword.labels[only_arc] == 0)
    inside &= subword.target[only_arc] != subword.end
    for cost in subword.costs.values():
        inside &= cost[only_arc] == 0
    inside = np.concatenate(([False], inside[1:], [False]))
    heads = np.flatnonzero(~inside[subword.source])
    units, lengths, ends = _trace(
        heads, inside, subword.first_arc, subword.target, subword.tape.labels
    )
    number = np.cumsum(~inside) - 1
    words = replace(subword, tape=None)
    words = words.take(heads, number[subword.source[heads]], number[ends], subword.acyclic)
    return words, Spelling(units, offsets(lengths)[:-1], lengths)


def _compose_numbered(lattice: Lattice, transducer: Transducer) -> ArcTable:
    """Compose with arc numbers, from 1, on L's input side.

    An FST has one weight; the numbers lead back to all that a word's arc holds.
    """
    words, places = lattice.vocabulary
    finals = np.full(lattice.states, np.inf)
    finals[lattice.end] = 0
    numbers, labels = np.arange(1, lattice.arcs + 1), transducer.cover(words)[places]
    numbered = ArcTable(
        0, finals, lattice.source, lattice.target, numbers, labels, np.zeros(lattice.arcs)
    )
    # This filter finishes a word's units before it takes an arc of L that has no word.
    composed = pywrapfst.compose(
        numbered.to_const_fst(), transducer.fst, compose_filter="alt_sequence", connect=False
    )
    return ArcTable.from_fst(composed)


@kernel
def _trace(
    heads: Ints, inside: Flags, first_arc: Ints, target: Ints, unit_labels: Ints
) -> tuple[Ints, Ints, Ints]:
    """Follow each head through the states inside its word.

    Returns all the units met, and for each head their number and the state at which it ends.
    """
    units = [0][:0]
    lengths, ends = np.zeros_like(heads), np.empty_like(heads)
    for chain, arc in enumerate(heads):
        while True:
            if unit_labels[arc]:
                units.append(unit_labels[arc] - 1)
                lengths[chain] += 1
            if not inside[target[arc]]:
                break
            arc = first_arc[target[arc]]
        ends[chain] = target[arc]
    return np.array(units, np.int64), lengths, ends
