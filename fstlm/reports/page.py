"""A run of rescoring as one HTML page, which needs no other file and no network."""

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

PARTS = {"compile": "compiling M", "compose": "composing", "look_up": "looking up", "lm": "models"}


@dataclass(frozen=True)
class Scores:
    metric: str
    before: float
    after: float
    oracle: float
    p: float
    description: str


@dataclass(frozen=True)
class Change:
    """A sentence whose words the models changed.

    Attributes:
        tables: of each word's costs, for the old path and the new.
        picture: its lattice, as SVG.
    """

    key: str
    gain: float
    old: Sequence[str]
    new: Sequence[str]
    references: Sequence[str]
    tables: Sequence[Sequence[Sequence[str]]]
    picture: str

    def differences(self) -> Iterator[tuple[str, str, str]]:
        """Runs of words: those kept, dropped and added."""
        matcher = SequenceMatcher(None, self.old, self.new, autojunk=False)
        for kind, start, stop, first, last in matcher.get_opcodes():
            old, new = " ".join(self.old[start:stop]), " ".join(self.new[first:last])
            yield (old, "", "") if kind == "equal" else ("", old, new)

    def packed_picture(self) -> str:
        """A browser unpacks it only if the sentence is opened."""
        return base64.b64encode(gzip.compress(self.picture.encode(), mtime=0)).decode()


@dataclass(frozen=True)
class Page:
    """`report` is as `--report` writes it, and `fits` are by model."""

    report: Mapping[str, Any]
    weights: Mapping[str, float]
    fits: Mapping[str, EncodingStats]
    scores: Scores | None
    changes: Sequence[Change]
    errors: Sequence[str]

    def html(self) -> bytes:
        template, style, script = (
            files("fstlm.reports").joinpath(f"page.{kind}").read_text("utf-8")
            for kind in ("html", "css", "js")
        )
        # The page's policy lets this script run, and no other.
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        times = {name: _parts(method) for name, method in self.report["methods"].items()}
        own: dict[str, Any] = {"style": style, "script": script, "digest": digest, "times": times}
        own["numbered"] = sorted(enumerate(self.changes), key=lambda each: -each[1].gain)
        return environment.from_string(template).render(vars(self) | own).encode(errors="replace")


def _parts(method: Mapping[str, float]) -> list[tuple[str, str, float]]:
    """A method's seconds. Threads overlap, so the rest is the time when no other part ran."""
    parts = [
        (n, title, method[f"{n}_seconds"]) for n, title in PARTS.items() if f"{n}_seconds" in method
    ]
    rest = method["seconds"] - sum(seconds for *_, seconds in parts)
    return [*parts, ("rest", "search", max(rest, 0))]
