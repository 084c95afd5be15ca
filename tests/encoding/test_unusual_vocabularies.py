"""Other tools' vocabularies and lexicons that could be taken for something else."""

import pytest

import fstlm
from fstlm.formats.lexicons import read_pronunciations

LINES = ["wir sind in der stadt", "sie ist in der schule", "in der nacht ist es kalt"] * 5


def train_sentencepiece(folder, **options):
    sentencepiece = pytest.importorskip("sentencepiece")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES),
        model_prefix=folder / "pieces",
        vocab_size=45,
        hard_vocab_limit=False,
        minloglevel=2,
        **{"model_type": "bpe", **options},
    )
    return sentencepiece.SentencePieceProcessor(model_file=str(folder / "pieces.model"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model_type": "word"},
        {"treat_whitespace_as_suffix": True},
        {"allow_whitespace_only_pieces": True, "remove_extra_whitespaces": False},
    ],
)
def test_words_are_segmented_as_in_their_sentence(tmp_path, caplog, options):
    processor = train_sentencepiece(tmp_path, **options)
    encoding = fstlm.Encoding.load(tmp_path / "pieces.model")
    assert encoding.segment(LINES[0].split()) == processor.encode(LINES[0], out_type=str)
    assert not caplog.text


def test_pieces_across_words_get_a_warning(tmp_path, caplog):
    train_sentencepiece(tmp_path, split_by_whitespace=False)
    fstlm.Encoding.load(tmp_path / "pieces.model")
    assert "pieces.model: has pieces that span words" in caplog.text


def test_a_model_with_no_dummy_prefix_is_refused(tmp_path):
    train_sentencepiece(tmp_path, add_dummy_prefix=False)
    with pytest.raises(fstlm.InputError, match="add_dummy_prefix=false"):
        fstlm.Encoding.load(tmp_path / "pieces.model")


@pytest.mark.parametrize("model_type", ["bpe", "unigram", "char"])
def test_a_vocab_file_is_refused(tmp_path, model_type):
    train_sentencepiece(tmp_path, model_type=model_type)
    with pytest.raises(fstlm.InputError, match=r"give SentencePiece's \.model"):
        fstlm.Encoding.load(tmp_path / "pieces.vocab")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#version: 0.2\ne r\nĠ d\nĠd er\n", "no merge has </w>"),
        ("#version: 0.2\ne r\n▁ d\n", "no merge has </w>"),
        ("#version: 0.2\n" + "".join(f"{a} {b}\n" for a in "abcdefgh" for b in "abcdefgh"), "</w>"),
        ("der 90\n1 70\nin 50\n", "lists words and numbers"),
        ("der DET\nin PREP\nstadt NOUN\n", "most lines are not merges"),
    ],
    ids=["byte-level", "metaspace", "no word ends", "counts", "table"],
)
def test_other_files_of_two_columns_are_not_codes(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(fstlm.InputError, match=f"file: not an encoding: .*{cause}"):
        fstlm.Encoding.load(tmp_path / "file")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("ja 1 j a\nnein 1 n ai n\n", ["ja j a", "nein n ai n"]),
        ("ja 1 j a\n", ["ja j a"]),
        ("ja 1 0.4 2 1 j a\nnein 1 0.5 1 1 n ai n\n", ["ja j a", "nein n ai n"]),
        ("ja 1 7 3\nnein 1 9 4 9\n", ["ja 7 3", "nein 9 4 9"]),
        ("ja 1 3\nnein 9 4 9\n", ["ja 1 3", "nein 9 4 9"]),
        ("öl 2 l\nja j a\n", ["öl 2 l", "ja j a"]),
        ("2\xa0000 d ö m i l\nja j a\n", ["2\xa0000 d ö m i l", "ja j a"]),
        ("aja\xa0a j\xa0a\nja j a\n", ["aja a j a", "ja j a"]),
    ],
)
def test_a_lexicons_words_probabilities_and_phones_are_told_apart(tmp_path, text, rows):
    (tmp_path / "lexicon").write_text(text)
    assert read_pronunciations(tmp_path / "lexicon") == [row.split(" ") for row in rows]
