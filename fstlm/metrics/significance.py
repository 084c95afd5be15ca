"""Whether one system is better than another by more than chance."""

import numpy as np

from fstlm.lattice.arrays import Floats
from fstlm.metrics.metric import Metric

SAMPLES = 2000


def paired_bootstrap(metric: Metric, system: Floats, baseline: Floats) -> float:
    """The share of resampled test sets on which the system is no better (Koehn 2004).

    Args:
        system, baseline: [sentences, statistics]
    """
    random, count = np.random.default_rng(0), len(system)
    both, width = np.hstack((system, baseline)), system.shape[1]
    draws = (
        np.bincount(random.integers(count, size=count), minlength=count) for _ in range(SAMPLES)
    )
    totals = np.array([times @ both for times in draws])
    gains = metric.sign * (metric.score(totals[:, :width]) - metric.score(totals[:, width:]))
    return (1 + np.count_nonzero(gains <= 0)) / (1 + SAMPLES)
