"""BLEU, as sacreBLEU counts it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sacrebleu

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats

ORDER = 4
TOKENISERS = ("none", "13a", "intl", "char", "zh")  # the others download or need more packages


@dataclass
class Bleu:
    """Statistics: matches of each order, n-grams of each order, the length and the reference's."""

    lowercase: bool = False
    tokenise: str = "none"
    sign: int = 1

    def __post_init__(self) -> None:
        if self.tokenise not in TOKENISERS:
            raise InputError(f"--tokenise takes {', '.join(TOKENISERS)}, not {self.tokenise!r}")

    def statistics(self, hypotheses: Sequence[str], references: Sequence[str]) -> Floats:
        bleu = self._against(references)
        scores = (bleu.corpus_score([hypothesis], None) for hypothesis in hypotheses)
        return np.array([[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in scores], np.float64)

    def score(self, totals: Floats) -> Floats:
        matches, ngrams = totals[..., :ORDER], totals[..., ORDER:-2]
        length, reference_length = totals[..., -2], totals[..., -1]
        smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
        precision = np.log(smoothed / np.maximum(ngrams, 1)).mean(axis=-1)
        brevity = np.minimum(0, 1 - reference_length / np.maximum(length, 1))
        return 100 * np.exp(precision + brevity) * (matches[..., 0] > 0) * (ngrams[..., -1] > 0)

    def describe(self, totals: Floats, references: int) -> str:
        *counts, length, reference_length = totals.astype(int).tolist()
        score = sacrebleu.BLEU.compute_bleu(
            counts[:ORDER], counts[ORDER:], length, reference_length, smooth_method="exp"
        )
        return f"{score} {self._against(['.'] * references).get_signature()}"

    def _against(self, references: Sequence[str]) -> sacrebleu.BLEU:
        return sacrebleu.BLEU(
            lowercase=self.lowercase,
            tokenize=self.tokenise,
            force=True,
            references=[[reference] for reference in references],
        )
