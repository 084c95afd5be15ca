"""A trained network as plain data, from which its scorer is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fstlm.encoding.encoding import Encoding
from fstlm.networks.shape import Shape
from fstlm.scorers.sources import AnySource

LOG_NORMALISER = "log_normaliser"  # in the account of training: the mean and deviation of ln Z

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetwork:
    """The fields of a `Model`, which describes them."""

    encoding: Encoding
    shape: Shape
    parameters: Arrays
    training: Mapping[str, Any]
    backward: bool = False
    source: AnySource | None = None

    @property
    def usual_normaliser(self) -> float | None:
        """The mean of ln Z, if the model was trained to keep that steady."""
        recorded = self.training.get(LOG_NORMALISER)
        return recorded["mean"] if recorded else None
