"""The cost of an OOV word: one that the encoding can only spell with `<unk>`."""

import math
from typing import Literal

from fstlm.errors import InputError

# Added to the model's own cost for each `<unk>`. As a probability it is 1 in 485 million, less
# than that of a word seen once in any corpus that `train` is made for.
UNKNOWN_COST = 20.0

# A cost to add, or "free" for the thesis's rule: the model skips `<unk>`, at no cost.
UnknownRule = float | Literal["free"]


def check_unknown_rule(rule: object) -> UnknownRule | None:
    """Parse the value of `--unknown`: a cost, as a number or as text, or `free`.

    None is returned as it is, and leaves the choice to each model.
    """
    if rule is None:
        return None
    if rule == "free":
        return "free"
    try:
        cost = float(str(rule))
    except ValueError:
        cost = math.nan
    if not 0 <= cost < math.inf:
        raise InputError(f"--unknown takes a cost of 0 or more, or 'free', not {rule!r}")
    return cost
