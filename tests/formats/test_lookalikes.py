"""Files that resemble another format are read as what they are."""

import pytest

import fstlm
from fstlm.formats.lexicons import read_pronunciations


def test_sentences_with_two_numbers_are_not_stm(tmp_path):
    sentence = "rates rose from 3.5 4.5 percent"
    (tmp_path / "references").write_text(sentence)
    assert fstlm.evaluate([sentence], tmp_path / "references", "wer").score == 0


def test_a_first_phone_that_is_a_number_is_no_probability(tmp_path):
    (tmp_path / "lexicon").write_text("neuf 9 f\ndeux 2 d\n")
    assert read_pronunciations(tmp_path / "lexicon") == [["neuf", "9", "f"], ["deux", "2", "d"]]


def test_iarpa_is_noticed_after_a_comment(tmp_path):
    model = "\\data\\\nngram 1=2\n\n\\1-grams:\n-1 <s>\n-1 </s>\n\n\\end\\\n"
    (tmp_path / "lm").write_text("# built last week\niARPA\n\n" + model)
    with pytest.raises(fstlm.InputError, match="iARPA"):
        fstlm.load_scorer(tmp_path / "lm")
