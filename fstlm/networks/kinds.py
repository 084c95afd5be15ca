"""The network class for each kind of model."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from fstlm.networks.lstm import LSTMNetwork
from fstlm.networks.shape import Shape
from fstlm.networks.speech import SpeechNetwork
from fstlm.networks.translation import TranslationNetwork

NETWORKS = {"lstm": LSTMNetwork, "translation": TranslationNetwork, "speech": SpeechNetwork}


def build_network(shape: Shape, parameters: Mapping[str, NDArray[Any]]) -> Any:
    """Build the kind of network that `shape` describes, with these parameter values."""
    return NETWORKS[shape.kind](shape, parameters)
