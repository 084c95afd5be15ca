"""The HTML page of `rescore --html`: one file that needs no other file and no network.

The template `page.html` reads the attributes and methods of `MetricScores` and `Change` by name.
"""

import base64
import gzip
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from importlib.resources import files
from typing import Any

import jinja2

from fstlm.encoding.encoding import EncodingStats
from fstlm.reports.explain import Table

# The title of each stage in the chart of times. A report has the stage's time as `STAGE_seconds`.
STAGE_TITLES = {
    "compile": "compiling M",
    "compose": "composing",
    "look_up": "looking up",
    "lm": "models",
}


@dataclass(frozen=True)
class MetricScores:
    """The BLEU or WER of a whole run.

    Attributes:
        metric: The metric's name.
        before: The score of the first pass.
        after: The score after rescoring.
        oracle: The score of the paths with the fewest word errors.
        p: The p-value of the improvement, by paired bootstrap.
        description: The score after rescoring in full, with the metric's settings.
    """

    metric: str
    before: float
    after: float
    oracle: float
    p: float
    description: str


@dataclass(frozen=True)
class Change:
    """A sentence whose best words were changed by rescoring.

    Attributes:
        key: The lattice's key.
        gain: How many points of the metric the change is worth, or with no references how much
            less the new path costs than the old.
        old: The first pass's best words.
        new: The best words after rescoring.
        references: The sentence's references, if the run has any.
        tables: Each word's scores, for the old path and for the new.
        picture: An SVG drawing of the lattice with both paths marked.
    """

    key: str
    gain: float
    old: Sequence[str]
    new: Sequence[str]
    references: Sequence[str]
    tables: Sequence[Table]
    picture: str

    def differences(self) -> Iterator[tuple[str, str, str]]:
        """Yield a word-level diff: the kept, the deleted and the inserted text of each span."""
        matcher = SequenceMatcher(None, self.old, self.new, autojunk=False)
        for operation, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
            old_text = " ".join(self.old[old_start:old_stop])
            new_text = " ".join(self.new[new_start:new_stop])
            if operation == "equal":
                yield old_text, "", ""
            else:
                yield "", old_text, new_text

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
        changes: The sentences that changed, in input order.
        errors: The message of each lattice that failed.
    """

    report: Mapping[str, Any]
    weights: Mapping[str, float]
    encoding_stats: Mapping[str, EncodingStats]
    scores: MetricScores | None
    changes: Sequence[Change]
    errors: Sequence[str]

    def html(self) -> bytes:
        """Render the page in UTF-8, with its style sheet and script inlined."""
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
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
            fits=self.encoding_stats,
            scores=self.scores,
            errors=self.errors,
            changes=self.changes,
            numbered=sorted(enumerate(self.changes), key=lambda pair: -pair[1].gain),
            times={name: _stage_times(method) for name, method in self.report["methods"].items()},
        )
        return text.encode(errors="replace")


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
