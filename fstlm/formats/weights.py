"""Weights files: a JSON object from score name to weight, or HiFST's comma-separated vector."""

import re
from collections.abc import Mapping
from numbers import Real

from fstlm.errors import InputError, error_context
from fstlm.files import PathLike, json_bytes, parse_json, read_lines
from fstlm.lattice.graph import Weights

VERSION = 1
MAX_WEIGHT = 1e30  # above this, a weighted sum could overflow
NUMBER = r"\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?\s*"
HIFST_VECTOR = re.compile(f"{NUMBER}(?:,{NUMBER})*")


def read_weights(path: PathLike) -> dict[str, float]:
    """Read and check a weights file. A HiFST vector's values are named `f1`, `f2` and so on."""
    text = "\n".join(read_lines(path))
    if HIFST_VECTOR.fullmatch(text):
        weights = {f"f{number}": float(value) for number, value in enumerate(text.split(","), 1)}
    else:
        weights = parse_json(text, path, VERSION)
    with error_context(path):
        return checked_weights(weights)


def resolve_weights(weights: Weights | PathLike | None) -> dict[str, float]:
    """Return checked weights, given a mapping, the path of a weights file, or None for none."""
    if isinstance(weights, Mapping):
        return checked_weights(weights)
    return read_weights(weights) if weights else {}


def weights_as_bytes(weights: Weights) -> bytes:
    """Serialise weights as a JSON weights file."""
    return json_bytes({"version": VERSION, **weights})


def checked_weights(weights: Weights) -> dict[str, float]:
    """Return weights as floats. Raise InputError if one is not a number within `MAX_WEIGHT`."""
    for name, weight in weights.items():
        is_number = isinstance(weight, Real) and not isinstance(weight, bool)
        if not (is_number and abs(weight) <= MAX_WEIGHT):
            raise InputError(f"the weight of {name!r} must be a finite number, not {weight!r}")
    return {name: float(weight) for name, weight in weights.items()}
