"""The HTML page of `rescore --html`: one file that needs no other file and no network.

The template `page.html` reads the attributes and methods of the data that it is given by name.
"""

import base64
import gzip
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2

from fstlm.encoding.encoding import EncodingStats
from fstlm.reports.comparison import Comparison
from fstlm.reports.page_scores import MetricScores

HIGH_OOV_RATE = 0.05  # of the words on all arcs; the page warns of a model that reaches it

# The title of each stage in the chart of times. A report has the stage's time as `STAGE_seconds`.
STAGE_TITLES = {
    "compile": "compiling the transducer",
    "compose": "composing",
    "look_up": "looking up",
    "lm": "models",
}


@dataclass(frozen=True)
class Unchanged:
    """A sentence that the page shows only when it is searched for.

    Attributes:
        key: The lattice's key.
        text: The answer.
        references: The sentence's references, if the run has any.
        status: Why it is not among the changes.
    """

    key: str
    text: str
    references: Sequence[str]
    status: str = "did not change"


@dataclass(frozen=True)
class Change:
    """A sentence, or a passage of a long recording, whose best words were changed by rescoring.

    Attributes:
        key: The lattice's key, and for a passage its place.
        gain: How many points of the metric the change is worth, or with no references how much
            less the new path costs than the old.
        comparison: Each word's scores, for the old path and for the new.
        references: The sentence's references, if the run has any.
        picture: An SVG drawing of the lattice with both paths marked, or nothing.
    """

    key: str
    gain: float
    comparison: Comparison
    references: Sequence[str]
    picture: str = ""

    @property
    def old(self) -> Sequence[str]:
        """The first pass's best words."""
        return self.comparison.old.words

    @property
    def new(self) -> Sequence[str]:
        """The best words after rescoring."""
        return self.comparison.new.words

    def gain_text(self) -> str:
        """Return the gain with three decimals, or with more if it would otherwise look like 0."""
        decimals = next((count for count in range(3, 7) if round(self.gain, count)), 3)
        return _signed(self.gain, decimals)

    def packed_picture(self) -> str:
        """Return the SVG gzipped and in base64. The browser unpacks it only when it is shown."""
        compressed = gzip.compress(self.picture.encode(), mtime=0)
        return base64.b64encode(compressed).decode()


@dataclass(frozen=True)
class Page:
    """Everything that the page shows.

    Attributes:
        report: The run's summary, as `--report` writes it.
        weights: The rescorer's weights.
        encoding_stats: For each model, the counts of words, units and OOVs over all arcs.
        scores: The metric before and after rescoring, if there are references.
        changed_lattices: The number of lattices whose answer changed.
        changes: The sentences and passages that changed, in input order.
        unchanged: All the others.
        errors: The message of each lattice that failed.
    """

    report: Mapping[str, Any]
    weights: Mapping[str, float]
    encoding_stats: Mapping[str, EncodingStats]
    scores: MetricScores | None
    changed_lattices: int
    changes: Sequence[Change]
    unchanged: Sequence[Unchanged]
    errors: Sequence[str]

    def html(self) -> bytes:
        """Render the page in UTF-8, with its style sheet and script inlined."""
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters |= {"signed": _signed, "counted": _counted}
        template = environment.from_string(_read_asset("page.html"))
        script = _read_asset("page.js")
        # The page's Content Security Policy lets only the script with this digest run.
        script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        text = template.render(
            style=_read_asset("page.css"),
            script=script,
            digest=script_digest,
            report=self.report,
            weights=self.weights,
            encoding_stats=self.encoding_stats,
            high_oov_rate=HIGH_OOV_RATE,
            scores=self.scores,
            errors=self.errors,
            changed_lattices=self.changed_lattices,
            changes=self.changes,
            unchanged=self.unchanged,
            numbered=sorted(enumerate(self.changes), key=lambda pair: -pair[1].gain),
            times={name: _stage_times(method) for name, method in self.report["methods"].items()},
        )
        return text.encode(errors="replace")


def _signed(number: float, decimals: int = 2) -> str:
    """Format a number with its sign, or with none if it rounds to 0."""
    return f"{number:+.{decimals}f}" if round(number, decimals) else f"{0:.{decimals}f}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _read_asset(name: str) -> str:
    return files("fstlm.reports").joinpath(name).read_text("utf-8")


def _stage_times(method_summary: Mapping[str, float]) -> list[tuple[str, str, float]]:
    """Return the CSS class, title and seconds of each stage of a method.

    The last stage, the search, is what the others leave of the total. Threads overlap, so that is
    the time when no other stage ran.
    """
    stages = [
        (stage, title, method_summary[f"{stage}_seconds"])
        for stage, title in STAGE_TITLES.items()
        if f"{stage}_seconds" in method_summary
    ]
    search_seconds = method_summary["seconds"] - sum(seconds for _, _, seconds in stages)
    return [*stages, ("rest", "search", max(search_seconds, 0))]
