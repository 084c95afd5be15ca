"""The public Lattice: a word graph with the algorithms on it as methods."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fstlm.files import PathLike
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Alignment, Graph, Tape, Weights
from fstlm.lattice.hypothesis import Hypothesis, Posterior
from fstlm.lattice.nbest import nbest_tree, tree_hypotheses
from fstlm.lattice.oracle import oracle_path
from fstlm.lattice.paths import best_path
from fstlm.lattice.posteriors import word_posteriors
from fstlm.lattice.prune import check_beam, within_beam
from fstlm.lattice.symbols import Symbols

if TYPE_CHECKING:
    import pynini

CONTEXT, SOURCE = "context", "source"  # names of inputs


class Lattice(Graph):
    """A word graph. Get one from `fstlm.read_lattices` or `Lattice.from_fst`.

    Every path leads from state 0 to the last state, and ends with a *closing arc* that has no
    label and holds a final state's costs. Every arc is on a path. Arcs are sorted by source and,
    unless there is a cycle, lead to higher states. A lattice with no path has no arcs.

    Attributes:
        source, target, labels: [arcs]. Label 0 is epsilon.
        costs: [arcs] by name. They are natural logarithms, and lower is better.
        symbols: the word of each label in use; None if the file gave only numbers.
        times: [arcs, 2], the start and end of each in seconds, if the file has them.
        error: why the lattice could not be read, if this one only stands in its place.
        inputs: what goes with the utterance, by name. See `with_inputs`.
    """

    def __init__(
        self,
        key: str,
        source: Ints,
        target: Ints,
        labels: Ints,
        costs: Mapping[str, Floats],
        symbols: Symbols | None,
        tape: Tape | None = None,
        acyclic: bool = True,
        default_weights: Weights = {},  # noqa: B006 - never changed
        times: Floats | None = None,
        alignment: Alignment | None = None,
        error: str | None = None,
        context: tuple[str, ...] = (),
        origin: object = None,
        *,
        inputs: Mapping[str, Any] = {},
    ) -> None:
        """`context` and `origin` set the same inputs as `with_context` and `with_source`."""
        named = dict(inputs)
        if context:
            named[CONTEXT] = context
        if origin is not None:
            named[SOURCE] = origin
        arcs = source, target, labels, costs
        super().__init__(
            key, *arcs, symbols, tape, acyclic, default_weights, times, alignment, error, named
        )

    @classmethod
    def from_fst(
        cls, fst: "pynini.Fst", key: str = "", symbols: Symbols | None = None
    ) -> "Lattice":
        """The lattice of an FST's output side. `symbols` serves if the FST has no table."""
        from fstlm.lattice.fst import ArcTable

        return ArcTable.from_fst(fst).to_graph(cls, key, symbols)

    @classmethod
    def unreadable(cls, key: str, error: str) -> "Lattice":
        none = np.zeros(0, np.int64)
        return cls(key, none, none, none, {}, {}, error=error)

    def to_fst(self, weights: Weights | None = None) -> "pynini.Fst":
        """A tropical FST with its symbols, whose one weight is the weighted sum of the costs."""
        from fstlm.lattice.fst import ArcTable

        return ArcTable.from_lattice(self, weights).to_fst()

    def best(self, weights: Weights | None = None) -> Hypothesis | None:
        """The cheapest path, if there is a path. `weights` override the lattice's defaults."""
        return self.hypothesis(best_path(self, weights), weights) if self.arcs else None

    def nbest(self, n: int, weights: Weights | None = None) -> list[Hypothesis]:
        """The `n` cheapest distinct word strings, the cheapest first."""
        return tree_hypotheses(self.take(*nbest_tree(self, n, weights)), weights)

    def prune(self, beam: float) -> "Lattice":
        """With only the arcs of paths that cost at most `beam` more than the best."""
        check_beam(beam, "--beam")
        return self.take(*within_beam(self, beam)) if self.arcs else self

    def posteriors(self) -> list[Posterior]:
        """Each arc that has a word, with the probability of the paths through it."""
        return word_posteriors(self) if self.arcs else []

    def oracle(self, reference: str) -> Hypothesis | None:
        """The path with the fewest word errors against a sentence; of several, the cheapest."""
        return self.hypothesis(oracle_path(self, reference.split())) if self.arcs else None

    def __repr__(self) -> str:
        return f"<Lattice {self.key!r}: {self.states} states, {self.arcs} arcs>"

    def _repr_svg_(self) -> str:
        from fstlm.lattice.dot import render

        return render(self, "svg").decode()

    def with_inputs(self, **inputs: Any) -> "Lattice":
        """Return a copy with further named inputs. Each model reads the one that it `reads`.

        Args:
            inputs: `text` is the tokenised sentence that the lattice translates, and `audio` the
                path of its recording. A Scorer of your own may read any other name.
        """
        return replace(self, inputs={**self.inputs, **inputs})

    def with_context(self, *sentences: str) -> "Lattice":
        """Return a copy with the tokenised sentences that come before it, such as a prompt."""
        return self.with_inputs(**{CONTEXT: sentences})

    def with_source(self, source: PathLike) -> "Lattice":
        """Return a copy with a source for any model that finds no input of its own name.

        Args:
            source: the tokenised sentence that it translates, or the path of its recording.
        """
        return self.with_inputs(**{SOURCE: source})

    @property
    def context(self) -> tuple[str, ...]:
        """The sentences that a language model reads before this lattice's."""
        return self.inputs.get(CONTEXT, ())

    @property
    def origin(self) -> object:
        """What `with_source` was given, or None."""
        return self.inputs.get(SOURCE)

    def source_for(self, name: str) -> Any:
        """Return the input of this name; failing that, what `with_source` was given, or None."""
        return self.inputs.get(name, self.origin)
