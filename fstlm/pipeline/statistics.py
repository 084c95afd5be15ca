"""The counts and timings of a run, for `--report` and the log."""

import logging
import time
from dataclasses import dataclass, field, fields
from typing import Any

from fstlm.encoding.encoding import EncodingStats
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.pipeline.request import Outcome
from fstlm.pipeline.streams import LatticeCounts
from fstlm.search.defaults import BEAM
from fstlm.search.stats import SearchStats

log = logging.getLogger(__name__)

FELL_BACK = (
    "an exact search needs more hypotheses than its limit, so it was searched at "
    f"--beam {BEAM:g}, which may miss its best path"
)


@dataclass
class MethodReport:
    """The time that one method has taken, by stage.

    Attributes:
        total: All of its work, which includes the stages below but no reading or writing.
        lm: The calls to the models, with the number of steps.
        compiling: Adding new words to the transducer.
        spelling: Composing with the transducer, or looking words up.
    """

    total: SearchStats = field(default_factory=SearchStats)
    lm: SearchStats = field(default_factory=SearchStats)
    compiling: SearchStats = field(default_factory=SearchStats)
    spelling: SearchStats = field(default_factory=SearchStats)

    def __add__(self, other: "MethodReport") -> "MethodReport":
        return MethodReport(
            self.total + other.total,
            self.lm + other.lm,
            self.compiling + other.compiling,
            self.spelling + other.spelling,
        )


@dataclass
class Report(LatticeCounts):
    """The counts and timings of a run so far.

    Attributes:
        seconds: Wall-clock time, which leaves out loading the models.
        cpu_seconds: CPU time, the workers' included.
        worker_seconds: The CPU time of the workers alone.
        methods: The timings of each method, by its name.
        agreed: For how many lattices both methods found the same best cost, if both ran.
        encoding_stats: For each model, the counts of words, units and OOVs over all arcs.
        unknown_words: How many words of the best paths are OOV for at least one model.
        unknown_lattices: How many best paths have such a word.
    """

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    worker_seconds: float = 0.0
    methods: dict[str, MethodReport] = field(default_factory=dict)
    agreed: int = 0
    encoding_stats: dict[str, EncodingStats] = field(default_factory=dict)
    unknown_words: int = 0
    unknown_lattices: int = 0

    def start_clock(self) -> None:
        """Mark the moment from which `update_clock` measures."""
        self._wall_start = time.perf_counter()
        self._cpu_start = time.process_time()

    def update_clock(self) -> None:
        """Set `seconds` and `cpu_seconds` to the time since `start_clock`."""
        self.seconds = time.perf_counter() - self._wall_start
        self.cpu_seconds = time.process_time() - self._cpu_start + self.worker_seconds

    def add(self, outcome: Outcome) -> None:
        """Count one lattice's outcome, and log it if the lattice failed or is empty."""
        result = outcome.result
        self._record(result.key, result.error, is_empty=not result.hypotheses)
        if outcome.fell_back:
            log.warning("lattice %s: %s", result.key, FELL_BACK)
        self.agreed += outcome.agreed
        self.unknown_words += outcome.unknown_words
        self.unknown_lattices += outcome.unknown_words > 0
        for name, stats in outcome.encoding_stats.items():
            self.encoding_stats[name] += stats

    def add_worker_timings(self, worker_report: "Report") -> None:
        """Add the time that a worker spent on one chunk."""
        self.worker_seconds += worker_report.worker_seconds
        for name, method in worker_report.methods.items():
            self.methods[name] += method

    def summary(self) -> dict[str, Any]:
        """Summarise the run as a dictionary that can be written as JSON.

        Returns:
            What `--report` writes, apart from the weights: the counts `lattices`, `failed` and
            `empty`; `seconds` and `cpu_seconds`; the models' `lm_steps` and `lm_seconds`; OOVs in
            the best paths as `unknown_words` and `unknown_lattices`; `unknown_rate` and
            `units_per_word` over all arcs; each method's figures under `methods`; and `agreed` if
            two methods were compared.
        """
        all_models = sum(self.encoding_stats.values(), EncodingStats())
        methods = {name: self._method_summary(name) for name in self.methods}
        summary = {
            "version": 1,
            "lattices": self.lattices,
            "failed": self.failed,
            "empty": self.empty,
            "lm_steps": sum(method["lm_steps"] for method in methods.values()),
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "lm_seconds": sum(method["lm_seconds"] for method in methods.values()),
            "unknown_words": self.unknown_words,
            "unknown_lattices": self.unknown_lattices,
            "unknown_rate": all_models.unknown_rate,
            "units_per_word": all_models.units_per_word,
            "methods": methods,
        }
        if len(methods) > 1:
            summary["agreed"] = self.agreed
        return summary

    def lines(self) -> list[str]:
        """Return a short summary for the log, one message a line."""
        lines = [
            f"{name}: {self.describe_count()} in {method.total.seconds:.2f} s, of which "
            f"{method.lm.seconds:.2f} s for {method.lm.steps} LM steps"
            for name, method in self.methods.items()
        ]
        if len(self.methods) > 1:
            lines.append(f"the methods agree on {self.agreed} of {self.lattices - self.failed}")
        if self.unknown_words:
            answers = "answer has" if self.unknown_lattices == 1 else "answers have"
            lines.append(f"{self.unknown_lattices} {answers} a word that the model cannot spell")
        return lines

    def _method_summary(self, name: str) -> dict[str, Any]:
        """Return one method's entry under `methods` in the summary."""
        method = self.methods[name]
        summary = {
            "lattices": self.lattices,
            "failed": self.failed,
            "lm_steps": method.lm.steps,
            "seconds": method.total.seconds,
            "lm_seconds": method.lm.seconds,
        }
        if name == "fst":
            summary["compile_seconds"] = method.compiling.seconds
            summary["compose_seconds"] = method.spelling.seconds
        else:
            summary["look_up_seconds"] = method.spelling.seconds
        return summary


class DecodingReport(Report):
    """The report of a Decoder, whose `lattices` are source sentences or recordings."""

    item_name = "sentences"


@dataclass
class TranscriptionReport(Report):
    """The report of a Transcriber, whose `lattices` are recordings.

    Attributes:
        audio_seconds: The duration of the emissions that have been searched.
        acoustic_model: The time in the acoustic model, which includes reading the audio.
        first_pass: The time from the acoustic model's output to the lattice.
    """

    audio_seconds: float = 0.0
    acoustic_model: SearchStats = field(default_factory=SearchStats)
    first_pass: SearchStats = field(default_factory=SearchStats)
    item_name = "recordings"

    def add_answer(self, answer: Result | Lattice) -> None:
        """Count one recording's result or lattice, and log it if it has failed."""
        self._record(answer.key, answer.error, is_empty=False)

    def follow(self, rescoring: Report) -> None:
        """Take over the counts and timings of the Rescorer that the lattices go through."""
        for name in (each.name for each in fields(Report)):
            setattr(self, name, getattr(rescoring, name))

    def summary(self) -> dict[str, Any]:
        """Return a Rescorer's summary, with the first pass's times."""
        return super().summary() | {
            "audio_seconds": self.audio_seconds,
            "acoustic_model_seconds": self.acoustic_model.seconds,
            "first_pass_seconds": self.first_pass.seconds,
        }

    def lines(self) -> list[str]:
        line = f"first pass: {self.describe_count()} in {self.first_pass.seconds:.2f} s"
        if self.acoustic_model.seconds:
            line += f", after {self.acoustic_model.seconds:.2f} s for the acoustic model"
        return [line, *super().lines()]
