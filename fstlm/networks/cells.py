"""Recurrent cells. Each takes its gates' inputs from below and from its own last output."""

from fstlm.networks.backend import ops
from fstlm.networks.network import Tensor


def lstm(gates: Tensor, cell: Tensor) -> list[Tensor]:
    """The next output and cell, from the sum of the two."""
    admit, forget, candidate, emit = ops.split(gates, 4, axis=-1)
    cell = ops.sigmoid(forget) * cell + ops.sigmoid(admit) * ops.tanh(candidate)
    return [ops.sigmoid(emit) * ops.tanh(cell), cell]


def gru(below: Tensor, recurrent: Tensor, output: Tensor) -> Tensor:
    (reset, update, new), (own_reset, own_update, old) = (
        ops.split(gates, 3, axis=-1) for gates in (below, recurrent)
    )
    candidate = ops.tanh(new + ops.sigmoid(reset + own_reset) * old)
    return candidate + ops.sigmoid(update + own_update) * (output - candidate)
