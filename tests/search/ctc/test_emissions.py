import numpy as np
import pytest
from scipy.special import log_softmax

from fstlm.errors import InputError
from fstlm.search.ctc.emissions import to_log_probabilities
from fstlm.search.ctc.labels import CtcLabels

LABELS = CtcLabels(["<pad>", "|", "a", "b"])
LOGITS = np.random.default_rng(0).normal(0, 2, (7, 4))
LOGITS[2, 1] = -np.inf
EXPECTED = log_softmax(LOGITS, axis=1)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("form", [LOGITS, EXPECTED, np.exp(EXPECTED)], ids=["logits", "log", "p"])
def test_every_form_gives_the_same_log_probabilities(form, dtype):
    emissions = form.astype(dtype)
    result = to_log_probabilities(emissions, LABELS)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, EXPECTED, atol=0.01 if dtype is np.float16 else 1e-5)
    np.testing.assert_array_equal(emissions, form.astype(dtype))


@pytest.mark.parametrize(
    "emissions",
    [
        LOGITS + 200,
        LOGITS - 200,
        LOGITS.tolist(),
        LOGITS[None],
        LOGITS[:, None],
        EXPECTED.T,
        np.exp(EXPECTED).T[None],
        np.r_[LOGITS, np.full((3, 4), -100.0)],
        np.r_[np.exp(EXPECTED), np.zeros((3, 4))],
    ],
)
def test_shifted_batched_transposed_and_padded_arrays_are_understood(emissions):
    result = to_log_probabilities(emissions, LABELS)
    np.testing.assert_allclose(result, EXPECTED, atol=1e-4)
    assert result.flags.c_contiguous


def test_a_square_array_is_transposed_only_if_its_columns_are_the_frames():
    for square in (EXPECTED[:4], EXPECTED[:4].T):
        np.testing.assert_allclose(to_log_probabilities(square, LABELS), EXPECTED[:4], atol=1e-5)


@pytest.mark.parametrize("emissions", [[], np.zeros((0, 4)), np.zeros((4, 0)), np.zeros((1, 0, 4))])
def test_there_may_be_no_frames(emissions):
    assert to_log_probabilities(emissions, LABELS).shape == (0, 4)


@pytest.mark.parametrize(
    ("emissions", "message"),
    [
        (changed(LOGITS, (3, 2), np.nan), "frame 3 of the emissions has NaN"),
        (changed(np.exp(EXPECTED), (6, 0), np.nan), "frame 6 of the emissions has NaN"),
        (changed(np.tile(LOGITS, (3000, 1)), 20_000, np.nan), "frame 20000 "),
        (changed(LOGITS, (1, 2), np.inf), "frame 1 of the emissions has infinity"),
        (changed(LOGITS, 4, -np.inf), "frame 4 .* probability of 0"),
        (np.zeros((5, 4)), "frame 0 .* probability of 0"),
        (LOGITS[:, :3], "3 columns, but there are 4 labels; are these"),
        (np.c_[LOGITS, LOGITS[:, 0]], "if the extra column is the blank"),
        (-EXPECTED, "reverse their sign"),
        (LOGITS.T, "transpose it"),
        (np.stack([LOGITS, LOGITS]), r"\[2, 7, 4\], which is a batch"),
        (LOGITS[0], r"shape \[4\]"),
        (np.ones((7, 4), np.int64), "type int64"),
        ([[0.5, 0.5], [1.0]], "not an array"),
    ],
)
def test_an_unusable_array_is_refused_with_the_cause(emissions, message):
    with pytest.raises(InputError, match=message):
        to_log_probabilities(emissions, LABELS)


def test_labels_with_no_named_blank_need_an_extra_column():
    assert to_log_probabilities(LOGITS, CtcLabels([" ", "a", "b"])).shape == (7, 4)
    with pytest.raises(InputError, match="label or column as --blank"):
        to_log_probabilities(LOGITS, CtcLabels([" ", "a", "b", "c"]))


def test_an_unnamed_blank_in_the_first_column_is_noticed():
    labels = CtcLabels([" ", "a", "b"])
    blank_first = 9 * np.eye(4)[[0, 0, 2, 0, 1] * 4]
    with pytest.raises(InputError, match="add <blank> as the first label"):
        to_log_probabilities(blank_first, labels)
    blank_last = np.roll(blank_first, -1, axis=1)
    assert to_log_probabilities(blank_last, labels) == pytest.approx(
        log_softmax(blank_last, axis=1), abs=1e-5
    )
