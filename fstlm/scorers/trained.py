"""A trained network as plain data, from which its scorer is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fstlm.encoding.encoding import Encoding
from fstlm.networks.shape import Shape
from fstlm.scorers.sources import AnySource

# The key in `training` of the mean and standard deviation of ln Z, the softmax's log normaliser.
LOG_NORMALISER = "log_normaliser"

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetwork:
    """The fields of a `Model`, which documents them. Scorers import this class and not `Model`."""

    encoding: Encoding
    shape: Shape
    parameters: Arrays
    training: Mapping[str, Any]
    backward: bool = False
    source: AnySource | None = None

    @property
    def mean_log_normaliser(self) -> float | None:
        """The mean of ln Z, if the model was trained to keep that nearly constant; else None."""
        statistics = self.training.get(LOG_NORMALISER)
        return statistics["mean"] if statistics else None
