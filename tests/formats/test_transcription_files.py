"""The files around transcription: CTC labels, emissions, hotwords, segments and subtitles."""

import gzip
import json
import math

import numpy as np
import pytest

from fstlm.errors import InputError
from fstlm.formats.ctc_vocabulary import read_ctc_labels
from fstlm.formats.emissions import EmissionsHeader, list_emissions, read_header, writing_emissions
from fstlm.formats.hotword_lists import HotwordLists
from fstlm.formats.hypotheses import write_results
from fstlm.formats.segments import Segment, read_segments
from fstlm.formats.subtitles import TimedWord, split_into_cues
from fstlm.lattice.hypothesis import Hypothesis, Result
from tests.conftest import SAMPLE

LABELS = ["[PAD]", " ", "é", "1", '"']
COLUMNS = {label: column for column, label in reversed(list(enumerate(LABELS)))}
SAVERS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "compressed": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture(params=SAVERS)
def saved(request, tmp_path):
    def save(text):
        (tmp_path / "file").write_bytes(SAVERS[request.param](text))
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(COLUMNS, indent=1),
        json.dumps({"fra": COLUMNS}),
        json.dumps(LABELS),
        json.dumps({"labels": LABELS, "is_bpe": False}),
        "\n".join(LABELS) + "\n\n",
        '[PAD] 0\n  1\n1\t3\n\né 2\n" 4\n#0 5\n#1 6\n',
    ],
)
def test_labels_in_every_layout(saved, text):
    assert read_ctc_labels(saved(text)) == LABELS


def test_labels_by_language(saved):
    path = saved(json.dumps({"eng": {"a": 0}, "fra": COLUMNS}))
    assert read_ctc_labels(f"{path},language=fra") == LABELS
    with pytest.raises(InputError, match=r"several languages.*eng, fra"):
        read_ctc_labels(path)


def test_labels_of_a_sentencepiece_model(tmp_path):
    sentencepiece = pytest.importorskip("sentencepiece")
    sentencepiece.SentencePieceTrainer.train(
        input=SAMPLE / "sample.ref.de", model_prefix=tmp_path / "sp", vocab_size=90, minloglevel=2
    )
    labels = read_ctc_labels(tmp_path / "sp.model")
    assert len(labels) == 90 and labels == read_ctc_labels(tmp_path / "sp.vocab")


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_ctc_labels, "", "has no labels"),
        (read_ctc_labels, "| 94802\nE 51860\n", "not counts"),
        (read_ctc_labels, '{"a": 0, "b": 0}', "'b' cannot have column 0"),
        (read_ctc_labels, '{"a": 0, "b": "1"}', "expected a list"),
        (read_ctc_labels, '{"a": 0,\n', "line 2: not JSON"),
        (read_ctc_labels, "a 0\nb\n", "line 1: has several fields"),
        (read_segments, "u r 0 1\nv r 1\n", "line 2: expected"),
        (read_segments, "", "has no segments"),
        (read_segments, "u r 2 1\n", "from 2 to 1"),
        (read_segments, "u r nan 1\n", "from nan to 1"),
        (read_segments, "u r 0 1\nu r 1 2\n", "listed twice"),
        (list_emissions, "text", "not a NumPy"),
    ],
)
def test_bad_files_are_refused(tmp_path, read, text, cause):
    (tmp_path / "bad").write_text(text)
    with pytest.raises(InputError, match=f"bad: .*{cause}"):
        read(tmp_path / "bad")


def test_hotword_lists(saved):
    lists = HotwordLists.read(saved("New York\n\ne\u0301\tAda\t\tVon Neumann\nu\t\né\tBob\n"))
    assert lists.phrases_for("é") == ("New York", "Ada", "Von Neumann", "Bob")
    assert lists.phrases_for("u") == lists.phrases_for("other") == ("New York",)
    assert HotwordLists.read(saved("Ada\t\nBob \n")).shared == ("Ada", "Bob")


@pytest.mark.parametrize("text", ["", "u1,Ada,Bob\n", '"u1"\t"Ada"\n'])
def test_hotwords_that_are_no_list_get_a_warning(tmp_path, caplog, text):
    (tmp_path / "list").write_text(text)
    HotwordLists.read(tmp_path / "list")
    assert len(caplog.messages) == 1


def test_segments(saved):
    segments = read_segments(saved("b r 1.5 -1\n\na\tr 0 1\n"))
    assert list(segments.items()) == [("b", Segment("r", 1.5, math.inf)), ("a", Segment("r", 0, 1))]


def test_saved_emissions_are_a_plain_npz(tmp_path):
    path, header = tmp_path / "out.npz", EmissionsHeader(LABELS, 0, None, 0.04)
    with writing_emissions(path, header) as add:
        add("z/1", np.eye(5))
        add("a", "no such file")
    assert read_header(path) == header
    with np.load(path) as arrays:
        assert list(arrays) == ["z/1", "a"] and (arrays["z/1"] == np.eye(5)).all()
    with pytest.raises(InputError, match="no such file"):
        list_emissions(path)["a"].load()
    np.save(tmp_path / "a.npy", np.eye(5))
    with pytest.raises(InputError, match="the key 'a' is also in"):
        list_emissions(tmp_path)


def test_cues_keep_every_word_and_stay_readable():
    random = np.random.default_rng(0)
    ends = np.cumsum(0.2 + random.exponential(0.15, 2000))
    words = [TimedWord("x" * random.integers(1, 12), end - 0.2, end) for end in ends]
    cues = list(split_into_cues(words))
    assert [word for cue in cues for word in cue] == words
    assert len(cues) < len(words) / 5
    for cue in cues:
        assert cue[-1].end - cue[0].start <= 7
        assert len(" ".join(word.text for word in cue)) <= 85
        assert all(cue[n].start - cue[n - 1].end < 0.6 for n in range(1, len(cue)))


@pytest.mark.parametrize(
    ("format", "shown"),
    [("vtt", "&lt;b&gt; --&gt; R&amp;D"), ("srt", "\uff1cb\uff1e --\uff1e R&D")],
)
def test_subtitles_keep_text_as_text(tmp_path, format, shown):
    hypothesis = Hypothesis(("<b>", "-->", "R&D"), 0, {}, ((0, 1), (1, 2), (2, 3)))
    write_results([Result("../key", [hypothesis])], tmp_path, format)
    (file,) = tmp_path.iterdir()
    assert file.read_text().splitlines()[-2] == shown
