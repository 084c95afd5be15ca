"""The word error rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import jiwer
import numpy as np

from fstlm.lattice.arrays import Floats


@dataclass
class Wer:
    """Statistics: substitutions, deletions, insertions and the length of the nearest reference."""

    lowercase: bool = False
    sign: int = -1

    def statistics(self, hypotheses: Sequence[str], references: Sequence[str]) -> Floats:
        rows = [
            min((self._align(hypothesis, r) for r in references), key=lambda row: sum(row[:3]))
            for hypothesis in hypotheses
        ]
        return np.array(rows, np.float64)

    def score(self, totals: Floats) -> Floats:
        return 100 * totals[..., :3].sum(axis=-1) / np.maximum(totals[..., 3], 1)

    def describe(self, totals: Floats, references: int) -> str:
        substituted, deleted, inserted, words = totals.astype(int).tolist()
        return (
            f"WER = {self.score(totals):.2f} ({substituted + deleted + inserted} errors in {words} "
            f"words: {substituted} substituted, {deleted} deleted, {inserted} inserted) "
            f"nrefs:{references}|case:{'lc' if self.lowercase else 'mixed'}"
        )

    def _align(self, hypothesis: str, reference: str) -> tuple[int, int, int, int]:
        said, meant = (text.lower() if self.lowercase else text for text in (hypothesis, reference))
        found = jiwer.process_words(" ".join(meant.split()), " ".join(said.split()))
        return found.substitutions, found.deletions, found.insertions, len(meant.split())
