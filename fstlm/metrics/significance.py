"""A significance test of whether one system is better than another."""

import numpy as np

from fstlm.lattice.arrays import Floats
from fstlm.metrics.metric import Metric

BOOTSTRAP_SAMPLES = 2000


def paired_bootstrap(metric: Metric, system: Floats, baseline: Floats) -> float:
    """Return a p-value by paired bootstrap resampling (Koehn 2004), with a fixed seed.

    The p-value is the fraction of resampled test sets on which the system is no better than the
    baseline, with one added to both counts.

    Args:
        metric: the metric that the statistics belong to.
        system: [sentences, statistics] of the system under test.
        baseline: [sentences, statistics] of the baseline, on the same sentences.
    """
    random = np.random.default_rng(0)
    sentence_count, statistic_count = system.shape
    both_systems = np.hstack((system, baseline))
    sample_totals = []
    for _ in range(BOOTSTRAP_SAMPLES):
        sample = random.integers(sentence_count, size=sentence_count)
        times_drawn = np.bincount(sample, minlength=sentence_count)
        sample_totals.append(times_drawn @ both_systems)
    totals = np.array(sample_totals)
    system_scores = metric.score(totals[:, :statistic_count])
    baseline_scores = metric.score(totals[:, statistic_count:])
    gains = metric.sign * (system_scores - baseline_scores)
    return (1 + np.count_nonzero(gains <= 0)) / (1 + BOOTSTRAP_SAMPLES)
