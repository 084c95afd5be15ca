import pickle

import pytest

from fstlm.errors import InputError
from fstlm.search.ctc.labels import CtcLabels, LabelKind


@pytest.mark.parametrize(
    ("names", "kind", "blank"),
    [
        (["<pad>", "<s>", "</s>", "<unk>", "|", "E", "T"], LabelKind.CHARACTERS, 0),
        (["a", "|", "b", "[UNK]", "[PAD]"], LabelKind.CHARACTERS, 4),
        ([" ", "a", "b", "'"], LabelKind.CHARACTERS, 4),
        ([" ", "a", "b", ""], LabelKind.CHARACTERS, 3),
        (["-", "|", "E", "T"], LabelKind.CHARACTERS, 0),
        (["<blank>", "<unk>", "<space>", "a", "<sos/eos>"], LabelKind.CHARACTERS, 0),
        (["<pad>", "<blk>", "▁", "a"], LabelKind.CHARACTERS, 1),
        (["<blk>", "▁the", "s", "▁", "#0", "#1"], LabelKind.SENTENCEPIECE, 0),
        (["<unk>", "▁the", "s", "<0xC3>", "<0xA9>"], LabelKind.SENTENCEPIECE, 5),
        (["[PAD]", "[CLS]", "the", "##s"], LabelKind.WORDPIECE, 0),
        (["<blank>", "th@@", "e"], LabelKind.BPE, 0),
        (["<blank>", "<unk>", "北", "京", "#"], LabelKind.UNSPACED, 0),
    ],
)
def test_the_kind_and_the_blank_are_worked_out(names, kind, blank):
    labels = CtcLabels(names)
    assert (labels.kind, labels.blank) == (kind, blank)
    assert labels.columns == max(len(names), blank + 1)
    assert not labels.alphabet & set("<>[]▁@0")
    assert pickle.loads(pickle.dumps(labels)) == labels


def test_the_blank_and_the_separator_can_be_named():
    names = ["a", "_", "*", "|"]
    for blank in ("*", 2, -2):
        labels = CtcLabels(names, blank, separator="_")
        assert (labels.blank, labels.kind) == (2, LabelKind.CHARACTERS)
        assert labels.alphabet == {"a", "|"}
    assert CtcLabels(["<pad>", "|", "北"], separator="").kind is LabelKind.UNSPACED
    assert CtcLabels(["<pad>", "|", "a"], blank=3).columns == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "b"], "<blk>"), "blank '<blk>' is not one of the 2"),
        ((["a", "b"], 3), "cannot be column 3"),
        ((["a", "b"], None, "|"), "separator"),
        ((["<pad>", "<s>"],), "none of the CTC labels"),
        (([],), "none of the CTC labels"),
        ((["a", 1],), "must be a string"),
        ((["▁a", "▁of▁the"],), "'▁of▁the' has a space"),
    ],
)
def test_unusable_labels_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        CtcLabels(*arguments)
