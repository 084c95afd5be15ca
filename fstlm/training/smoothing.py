"""Label smoothing: a share of each target goes to other units (Chorowski and Jaitly 2016)."""

import numpy as np

from fstlm.lattice.arrays import Floats
from fstlm.networks.backend import ops
from fstlm.networks.network import Network, Tensor
from fstlm.training.corpus import PADDING

SHARES = {"uniform": 0.1, "unigram": 0.05, "temporal": 0.1}
NEIGHBOURS = {-2: 2.0, -1: 5.0, 1: 5.0, 2: 2.0}  # steps away → the part of the share


def smoothing_costs(
    kind: str, network: Network, features: Tensor, targets: Tensor, frequencies: Floats
) -> Tensor:
    """[steps × batch]: what smoothing adds to the softmax's cost of targets [steps, batch].

    The normaliser cancels, so that is the share times the target's logit less the others' mean.
    """

    def logits(units: Tensor) -> Tensor:
        return network.own_logits(features, ops.maximum(ops.reshape(units, [-1]), 0))

    own = logits(targets)
    if kind == "temporal":
        around, gaps, total = ops.pad(targets, [[2, 2], [0, 0]], constant_values=PADDING), 0.0, 0.0
        for away, part in NEIGHBOURS.items():
            units = around[2 + away : away - 2 or None]
            weights = part * ops.cast(ops.reshape(units, [-1]) != PADDING, "float32")
            gaps, total = gaps + weights * (own - logits(units)), total + weights
        return SHARES[kind] * gaps / ops.maximum(total, 1)
    spread = frequencies if kind == "unigram" else np.full_like(frequencies, 1 / len(frequencies))
    spread = spread.astype(np.float32)
    # The mean of the logits is the logit of the mean, which takes no pass over them.
    vector = ops.matmul(spread[None], network.output_vectors)
    mean = ops.sum(features * vector, axis=1) + ops.sum(network.named["output_bias"] * spread)
    return SHARES[kind] * (own - mean)
