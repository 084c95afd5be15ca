"""What a run of rescoring did, and where its time went."""

from dataclasses import asdict, dataclass, field
from typing import Any

from fstlm.encoding.encoding import EncodingStats
from fstlm.pipeline.request import Outcome
from fstlm.pipeline.streams import LatticeCounts
from fstlm.search.stats import SearchStats


@dataclass
class MethodReport:
    """The work of one method. `whole` includes the other parts, and no reading or writing."""

    whole: SearchStats = field(default_factory=SearchStats)
    lm: SearchStats = field(default_factory=SearchStats)
    compiling: SearchStats = field(default_factory=SearchStats)
    spelling: SearchStats = field(default_factory=SearchStats)

    def __add__(self, other: "MethodReport") -> "MethodReport":
        return MethodReport(**{name: own + vars(other)[name] for name, own in vars(self).items()})


@dataclass
class Report(LatticeCounts):
    """The counts and times of a run so far.

    Attributes:
        worker_seconds: the processor time of other processes, which `cpu_seconds` includes.
        agreed: for how many lattices both methods found one cost, if both ran.
        arcs: how each model's encoding suits the words on all arcs.
        unknown_words: the number of words in the answers that a model could not spell.
        unknown_lattices: the number of answers with such a word.
    """

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    worker_seconds: float = 0.0
    methods: dict[str, MethodReport] = field(default_factory=dict)
    agreed: int = 0
    arcs: dict[str, EncodingStats] = field(default_factory=dict)
    unknown_words: int = 0
    unknown_lattices: int = 0

    def add(self, outcome: Outcome) -> None:
        self.note(outcome.result.key, outcome.result.error, not outcome.result.hypotheses)
        self.agreed += outcome.agreed
        self.unknown_words += outcome.unknown_words
        self.unknown_lattices += outcome.unknown_words > 0
        for name, fit in outcome.fits.items():
            self.arcs[name] += fit

    def add_work(self, worker: "Report") -> None:
        self.worker_seconds += worker.worker_seconds
        for name, work in worker.methods.items():
            self.methods[name] += work

    def summary(self) -> dict[str, Any]:
        """The report as `--report` writes it."""
        counts, fit = (
            LatticeCounts(self.lattices, self.failed, self.empty),
            sum(self.arcs.values(), EncodingStats()),
        )
        methods = {name: self._method(name, method) for name, method in self.methods.items()}
        return {
            "version": 1,
            **asdict(counts),
            "lm_steps": sum(method["lm_steps"] for method in methods.values()),
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "lm_seconds": sum(method["lm_seconds"] for method in methods.values()),
            "unknown_words": self.unknown_words,
            "unknown_lattices": self.unknown_lattices,
            "unknown_rate": fit.unknown_rate,
            "units_per_word": fit.units_per_word,
            "methods": methods,
            **({"agreed": self.agreed} if len(methods) > 1 else {}),
        }

    def lines(self) -> list[str]:
        """The report in brief, for a person."""
        lines = [
            f"{name}: {self.lattices} {self.things} in {method.whole.seconds:.2f} s, of which "
            f"{method.lm.seconds:.2f} s for {method.lm.steps} LM steps"
            for name, method in self.methods.items()
        ]
        if len(lines) > 1:
            lines.append(f"the methods agree on {self.agreed} of {self.lattices - self.failed}")
        if self.unknown_words:
            lines.append(f"{self.unknown_lattices} answers have a word that the model cannot spell")
        return lines

    def _method(self, name: str, method: MethodReport) -> dict[str, Any]:
        parts = {"look_up_seconds": method.spelling.seconds}
        if name == "fst":
            parts = {
                "compile_seconds": method.compiling.seconds,
                "compose_seconds": method.spelling.seconds,
            }
        return {
            "lattices": self.lattices,
            "failed": self.failed,
            "lm_steps": method.lm.steps,
            "seconds": method.whole.seconds,
            "lm_seconds": method.lm.seconds,
            **parts,
        }


class DecodingReport(Report):
    things = "sentences"
