"""A weights file: a JSON object from each score's name to its weight, or HiFST's vector."""

import re
from collections.abc import Mapping
from numbers import Real

from fstlm.errors import InputError, error_context
from fstlm.files import PathLike, json_bytes, parse_json, read_lines
from fstlm.lattice.graph import Weights

VERSION = 1
LARGEST = 1e30  # beyond it a weighted sum could overflow
NUMBER = r"\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*"
VECTOR = re.compile(f"{NUMBER}(?:,{NUMBER})*")


def read_weights(path: PathLike) -> dict[str, float]:
    text = "\n".join(read_lines(path))
    if VECTOR.fullmatch(text):
        weights = {f"f{n}": float(x) for n, x in enumerate(text.split(","), 1)}
    else:
        weights = parse_json(text, path, VERSION)
    with error_context(path):
        return checked_weights(weights)


def given_weights(weights: Weights | PathLike | None) -> dict[str, float]:
    """From a mapping or its file."""
    if isinstance(weights, Mapping):
        return checked_weights(weights)
    return read_weights(weights) if weights else {}


def weights_as_bytes(weights: Weights) -> bytes:
    return json_bytes({"version": VERSION, **weights})


def checked_weights(weights: Weights) -> dict[str, float]:
    for name, weight in weights.items():
        if isinstance(weight, bool) or not isinstance(weight, Real) or not abs(weight) <= LARGEST:
            raise InputError(f"the weight of {name!r} must be a finite number, not {weight!r}")
    return {name: float(weight) for name, weight in weights.items()}
