"""Checks on a CTC model's output array, and its conversion to log probabilities."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fstlm.errors import InputError
from fstlm.search.ctc.labels import CtcLabels

LogProbabilities = NDArray[np.float32]

SUM_TOLERANCE = 0.05  # how far from 1 a frame's probabilities may sum, after rounding
MAX_SUM = 1e20  # logits whose exponentials sum to more, or less than the inverse, are shifted first
MIN_FRAMES_TO_FIND_BLANK = 20
BLOCK_SIZE = 1 << 16  # elements converted at a time, so that temporary arrays stay in the cache


def to_log_probabilities(emissions: ArrayLike, labels: CtcLabels) -> LogProbabilities:
    """Check one recording's emissions, and return them as normalised log probabilities.

    Args:
        emissions: [frames, labels] of logits, log probabilities or probabilities, in any floating
            point type. Minus infinity is allowed. So are a batch of one, no frames, and a
            transposed array whose frames sum to 1. Frames at the end in which all labels are
            equal, as a padded batch has, are dropped.
        labels: the model's labels.

    Returns:
        A new contiguous array, [frames, labels].

    Raises:
        InputError: if the array has another shape or type, has NaN or plus infinity, has a
            frame in which no label is possible, holds costs, or has its blank in another column.
    """
    array = _drop_padding(_as_matrix(emissions, labels))
    if _is_costs(array):
        raise InputError("the emissions are negative log probabilities; reverse their sign")
    is_probabilities = _is_probabilities(array)
    result = np.empty(array.shape, np.float32)
    block_frames = max(1, BLOCK_SIZE // labels.columns)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        for start in range(0, len(array), block_frames):
            block = result[start : start + block_frames]
            block[:] = array[start : start + block_frames]
            if is_probabilities:
                np.log(block, out=block)
            _log_softmax(block, start)
    if labels.has_unnamed_blank:
        _check_blank_is_last(result)
    return result


def _as_matrix(emissions: ArrayLike, labels: CtcLabels) -> NDArray[Any]:
    """Return the emissions as [frames, labels], without a batch axis."""
    try:
        array = np.asarray(emissions)
    except (TypeError, ValueError) as error:
        raise InputError(f"the emissions are not an array of [frames, labels]: {error}") from None
    shape = list(array.shape)
    if shape == [0]:
        return np.zeros((0, labels.columns))
    if array.dtype.kind != "f":
        raise InputError(
            f"the emissions have type {array.dtype}; expected floating-point logits, log "
            "probabilities or probabilities"
        )
    if array.ndim == 3:
        if 1 not in shape[:2]:
            raise InputError(
                f"the emissions have shape {shape}, which is a batch; give one recording's "
                "[frames, labels] at a time"
            )
        array = array.squeeze(shape.index(1))
    if array.ndim != 2:
        raise InputError(f"the emissions have shape {shape}; expected [frames, labels]")

    rows, columns = array.shape
    if rows == labels.columns and _is_normalised(array.T) and not _is_normalised(array):
        return array.T
    if columns != labels.columns:
        raise InputError(_describe_mismatch(rows, columns, labels))
    return array


def _describe_mismatch(rows: int, columns: int, labels: CtcLabels) -> str:
    """Explain why an array of this shape does not fit the labels."""
    problem = f"the emissions have {columns} columns, but there are {len(labels.names)} labels"
    if labels.has_unnamed_blank and columns == len(labels.names):
        return (
            f"the emissions have a column for each of the {columns} labels, but no label has a "
            "blank's usual name, such as <blank>; give the blank's label or column as --blank"
        )
    if labels.has_unnamed_blank:
        problem += " and a blank"
    if rows == labels.columns:
        return f"{problem}; if the array is [labels, frames], transpose it"
    if columns == labels.columns + 1:
        return f"{problem}; if the extra column is the blank, add the label <blank> at its position"
    return f"{problem}; are these the labels of the same model?"


def _check_blank_is_last(log_probs: LogProbabilities) -> None:
    """Raise InputError if the first column is the best in most frames, and the last in none."""
    best_columns = log_probs.argmax(axis=1)
    if len(best_columns) < MIN_FRAMES_TO_FIND_BLANK or best_columns.max() == log_probs.shape[1] - 1:
        return
    if np.mean(best_columns == 0) > 0.5:
        raise InputError(
            "the blank seems to be the first column of the emissions, but the labels name no "
            "blank, so it is taken to be the last; add <blank> as the first label"
        )


def _is_costs(array: NDArray[Any]) -> bool:
    """Return whether every row holds the negative logarithms of a distribution."""
    if not array.size or not array[0].min() >= 0:
        return False
    return _is_normalised(-array[:1]) and _is_normalised(-array)


def _is_normalised(array: NDArray[Any]) -> bool:
    """Return whether every row is a distribution, as probabilities or as their logarithms."""
    if not array.size:
        return not len(array)
    with np.errstate(over="ignore"):
        probabilities = array if array.min() >= 0 else np.exp(array, dtype=np.float64)
        sums = probabilities.sum(axis=1, dtype=np.float64)
    return bool((abs(sums - 1) < SUM_TOLERANCE).all())


def _drop_padding(array: NDArray[Any]) -> NDArray[Any]:
    """Drop the last frames if all labels are equal in them, unless that is true of every frame."""
    frames = len(array)
    while frames and (array[frames - 1] == array[frames - 1, 0]).all():
        frames -= 1
    return array[:frames] if frames else array


def _is_probabilities(array: NDArray[Any]) -> bool:
    """Return whether all values are between 0 and 1, which a model's logits never are."""
    if not array.size or array[0].min() < 0:  # the first frame nearly always settles it
        return False
    return bool(array.min() >= 0 and array.max() <= 1 + SUM_TOLERANCE)


def _log_softmax(block: LogProbabilities, first_frame: int) -> None:
    """Normalise each row in place. `first_frame` is the first row's number, for messages."""
    ones = np.ones(block.shape[1], np.float32)  # a product with them is the fastest sum of a row
    sums = np.exp(block) @ ones
    if not (sums.min() > 1 / MAX_SUM and sums.max() < MAX_SUM):
        block -= _highest_of_rows(block, first_frame)
        sums = np.exp(block) @ ones
    block -= np.log(sums)[:, None]


def _highest_of_rows(block: LogProbabilities, first_frame: int) -> LogProbabilities:
    """Return each row's maximum, [rows, 1]. Raise InputError if one is not finite."""
    highest = block.max(axis=1, keepdims=True)
    is_valid = np.isfinite(highest)
    if not is_valid.all():
        row = int(is_valid.argmin())
        frame = f"frame {first_frame + row} of the emissions"
        if np.isneginf(highest[row, 0]):
            raise InputError(f"{frame} gives every label a probability of 0")
        raise InputError(f"{frame} has {'NaN' if np.isnan(highest[row, 0]) else 'infinity'}")
    return highest
