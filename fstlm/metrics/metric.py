"""What tuning and evaluation know about a metric."""

from collections.abc import Sequence
from typing import Protocol

from fstlm.lattice.arrays import Floats


class Metric(Protocol):
    """A function of the sum of per-sentence statistics, so other choices are cheap to score."""

    sign: int  # 1 if higher is better, else -1
    lowercase: bool

    def statistics(self, hypotheses: Sequence[str], references: Sequence[str]) -> Floats:
        """[hypotheses, statistics], for alternatives of one sentence with its references."""

    def score(self, totals: Floats) -> Floats:
        """[...], in percent, from [..., statistics]."""

    def describe(self, totals: Floats, references: int) -> str:
        """The score, with its parts and settings."""
