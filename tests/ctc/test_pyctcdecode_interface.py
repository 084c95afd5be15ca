"""`fstlm.ctc`, against pyctcdecode's documented scores worked out by brute force."""

import inspect
import itertools
import json
import math
import multiprocessing.pool
import pickle
import subprocess
import sys

import numpy as np
import pytest

import fstlm
from fstlm.ctc import Alphabet, BeamSearchDecoderCTC, LanguageModel, build_ctcdecoder
from tests.search.ctc.brute_force import best_alignments, join_characters

LABELS = ["<pad>", "|", "a", "b"]
UNPRUNED = {"beam_width": 10_000, "beam_prune_logp": -math.inf, "token_min_logp": -math.inf}
LOG10 = {"<unk>": -3.0, "<s>": -99.0, "</s>": -0.7, "a": -0.6, "b": -0.9, "ab": -1.1}
BIGRAMS = {("<s>", "a"): -0.2, ("a", "b"): -0.1, ("b", "a"): -0.05, ("ab", "</s>"): -0.3}


@pytest.fixture
def arpa(tmp_path):
    unigrams = [f"{log}\t{word}\t0" for word, log in LOG10.items()]
    bigrams = [f"{log}\t{' '.join(words)}" for words, log in BIGRAMS.items()]
    counts = ["\\data\\", f"ngram 1={len(unigrams)}", f"ngram 2={len(bigrams)}", ""]
    lines = [*counts, "\\1-grams:", *unigrams, "", "\\2-grams:", *bigrams, "", "\\end\\", ""]
    path = tmp_path / "lm.arpa"
    path.write_text("\n".join(lines))
    return str(path)


def log10_probability(words, before="<s>", boundary=True):
    words = [before, *words, *["</s>"] * boundary]
    return sum(BIGRAMS.get(pair, LOG10[pair[1]]) for pair in itertools.pairwise(words))


def random_log_probs(seed, frames=5):
    return np.log(np.random.default_rng(seed).dirichlet(np.ones(len(LABELS)), frames))


def spoken(path, labels=LABELS):
    """Return probabilities that are sure of each frame's label. `.` is the first label."""
    return np.eye(len(labels))[[0 if name == "." else labels.index(name) for name in path]]


def scores_by_text(beams):
    return {text: lm_score for text, *_, lm_score in beams}


@pytest.mark.parametrize("boundary", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_scores_follow_the_formula(arpa, seed, boundary):
    log_probs = random_log_probs(seed)
    decoder = build_ctcdecoder(LABELS, arpa, alpha=0.7, beta=0.4, lm_score_boundary=boundary)
    options = UNPRUNED | {"hotwords": ["ab b"], "hotword_weight": 2.0}
    beams = decoder.decode_beams(log_probs, **options)
    costs = best_alignments(log_probs, ["<blank>", *LABELS[1:]], join_characters)
    assert {text: -logit_score for text, _, _, logit_score, _ in beams} == pytest.approx(
        {" ".join(words): cost for words, cost in costs.items()}, abs=1e-4
    )
    scores = scores_by_text(beams)
    for words, cost in costs.items():
        if set(words) <= LOG10.keys():
            lm = math.log(10) * log10_probability(words, "<s>" if boundary else None, boundary)
            bonus = 0.4 * len(words) + 2 * sum(word != "a" for word in words)
            assert scores[" ".join(words)] == pytest.approx(-cost + 0.7 * lm + bonus, abs=1e-4)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert decoder.decode(log_probs, **options) == beams[0][0]
    assert decoder.decode_lattice(log_probs, **options).best().text == beams[0][0]


def test_the_oov_offset_is_in_base_10_and_longer_words_pay_more(arpa):
    decoder = build_ctcdecoder(LABELS, arpa, alpha=0.5, beta=0.0, unk_score_offset=-4.0)
    (six,), (seven,) = (decoder.decode_beams(spoken(word)) for word in ("ababab", "abababa"))
    assert six[-1] == pytest.approx(0.5 * math.log(10) * (log10_probability(["<unk>"]) - 4))
    assert seven[-1] < six[-1]


def test_unigrams_make_the_other_words_oov(arpa):
    torn = 0.6 * spoken("a") + 0.4 * spoken("b")
    assert build_ctcdecoder(LABELS, arpa, []).decode(torn) == "a"
    assert build_ctcdecoder(LABELS, arpa, {"b", "ab"}).decode(torn) == "b"


def test_frames_and_the_shape_of_a_beam():
    (beam,) = build_ctcdecoder(LABELS).decode_beams(spoken("|.aa.b.||b."))
    assert beam == ("ab b", None, [("ab", (2, 6)), ("b", (9, 10))], 0, 0)
    assert {type(frame) for _, frames in beam[2] for frame in frames} == {int}
    assert build_ctcdecoder(LABELS).decode_beams(np.zeros((0, 4))) == [("", None, [], 0, 0)]


def test_integer_logits():
    assert build_ctcdecoder(LABELS).decode(-9 + 9 * spoken("ab|a").astype(int)) == "ab a"


def test_pruning_arguments(arpa):
    decoder = build_ctcdecoder(LABELS, arpa, alpha=2.0)
    torn = 0.4 * spoken("a") + 0.6 * spoken("b")
    assert decoder.decode(torn) == "a"
    assert decoder.decode(torn, token_min_logp=math.log(0.5)) == "b"
    assert decoder.decode(torn, token_min_logp=0.0) == "b"

    decoder = build_ctcdecoder(LABELS)
    log_probs = random_log_probs(0)
    scores = scores_by_text(decoder.decode_beams(log_probs, beam_prune_logp=-1.5))
    everything = scores_by_text(decoder.decode_beams(log_probs, **UNPRUNED))
    threshold = max(everything.values()) - 1.5
    assert scores.keys() == {text for text, score in everything.items() if score >= threshold}
    assert len(decoder.decode_beams(log_probs, 3)) == 3

    torn_at_first = np.vstack((torn, spoken("|a|b")))
    assert list(scores_by_text(decoder.decode_beams(torn_at_first))) == ["b a b", "a a b"]
    assert len(decoder.decode_beams(torn_at_first, prune_history=True)) == 1


@pytest.mark.parametrize("letters", ["ab", "AB"])
def test_the_lm_state_carries_over(arpa, letters):
    decoder = build_ctcdecoder(["<pad>", "|", *letters], arpa, alpha=1.0, beta=0.0)
    (first,) = decoder.decode_beams(spoken("b|a"))
    (second,) = decoder.decode_beams(spoken("b"), lm_start_state=first[1])
    assert second[-1] == pytest.approx(math.log(10) * log10_probability(["b"], before="a"))
    (silence,) = decoder.decode_beams(spoken("."), lm_start_state=first[1])
    assert silence[1] == first[1]


@pytest.mark.parametrize(
    ("labels", "path", "text"),
    [
        ([" ", "a", "b"], [1, 3, 1, 0, 2], "aa b"),
        (["-", "a", " "], [1, 0, 3, 1], "a-a"),
        (["a", "_", "|"], [0, 1, 0, 2, 0], "aa a"),
        (["[PAD]", "[UNK]", "a", "|", " "], [2, 3, 1, 2, 4, 2], "a|a a"),
        (["<unk>", "▁an", "▁a", "t"], [1, 3, 2, 4, 2], "ant a a"),
        (["[PAD]", "[UNK]", "an", "##t"], [2, 3, 2], "ant an"),
        (["", "你", "好"], [1, 2], "你好"),
    ],
)
def test_kinds_of_label(labels, path, text):
    alphabet = Alphabet.build_alphabet(labels)
    probabilities = np.eye(len(alphabet.labels))[path]
    assert build_ctcdecoder(labels).decode(probabilities) == text
    reloaded = BeamSearchDecoderCTC(Alphabet.loads(alphabet.dumps()))
    assert reloaded.decode_beams(probabilities)[0][0] == text


def test_batches_with_and_without_a_pool(arpa):
    decoder = build_ctcdecoder(LABELS, arpa)
    batch = [random_log_probs(seed, 4 + seed) for seed in range(4)]
    padded = np.stack([np.pad(each, ((0, 8 - len(each)), (0, 0))) for each in batch])
    beams = [[(beam[0], *beam[2:]) for beam in decoder.decode_beams(each, 5)] for each in batch]
    with multiprocessing.pool.ThreadPool(2) as two_workers:
        for pool in None, two_workers:
            assert decoder.decode_beams_batch(pool, batch, 5) == beams
            assert decoder.decode_batch(pool, padded, 5) == [each[0][0] for each in beams]
            with pytest.raises(ValueError, match=r"logits_list\[1\]: .* 3 columns"):
                decoder.decode_batch(pool, [batch[0], batch[1][:, :3]])


def test_reset_params_is_like_building_again(arpa):
    params = {"alpha": 1, "beta": np.float32(-2), "unk_score_offset": 0.0}
    decoder = build_ctcdecoder(LABELS, arpa)
    decoder.reset_params(**params, lm_score_boundary=False)
    with pytest.raises(ValueError, match="beta must be a finite number"):
        decoder.reset_params(alpha=3.0, beta=math.nan)
    built = build_ctcdecoder(LABELS, arpa, **params, lm_score_boundary=False)
    assert decoder.decode_beams(random_log_probs(0)) == built.decode_beams(random_log_probs(0))


@pytest.mark.parametrize("source", ["arpa", "scorer"])
def test_saving_loading_and_pickling(arpa, tmp_path, source):
    model = arpa if source == "arpa" else fstlm.load_scorer(arpa)
    decoder = build_ctcdecoder(LABELS, model, ["b", "a"], 0.3, 1.0, -7.0, False)
    folder = tmp_path / "saved"
    decoder.save_to_dir(folder)
    BeamSearchDecoderCTC.load_from_dir(folder).save_to_dir(folder)

    saved = {path.name: path.read_text() for path in (folder / "language_model").iterdir()}
    assert saved.keys() == {"attrs.json", "unigrams.txt", "lm.arpa"}
    assert saved["unigrams.txt"] == "a\nb\n"
    attributes = {"alpha": 0.3, "beta": 1.0, "unk_score_offset": -7.0, "score_boundary": False}
    assert json.loads(saved["attrs.json"]) == attributes
    alphabet = json.loads((folder / "alphabet.json").read_text())
    assert alphabet == {"labels": ["", " ", "a", "b"], "is_bpe": False}

    expected = scores_by_text(decoder.decode_beams(random_log_probs(1)))
    for copy in BeamSearchDecoderCTC.load_from_dir(folder), pickle.loads(pickle.dumps(decoder)):
        assert scores_by_text(copy.decode_beams(random_log_probs(1))) == pytest.approx(expected)
    with pytest.raises(ValueError, match="already has a language_model"):
        build_ctcdecoder(LABELS).save_to_dir(folder)


@pytest.mark.slow
def test_a_kenlm_model_object(arpa):
    kenlm = pytest.importorskip("kenlm")
    model = kenlm.Model(arpa)
    decoder = BeamSearchDecoderCTC(Alphabet.build_alphabet(LABELS), LanguageModel(model, beta=0))
    (beam,) = decoder.decode_beams(spoken("a|b|ab"))
    assert beam[-1] == pytest.approx(0.5 * math.log(10) * model.score("a b ab"), abs=1e-5)


def test_the_lattice_can_be_rescored(arpa):
    torn = 0.4 * spoken(".a") + 0.6 * spoken(".b")
    lattice = build_ctcdecoder(LABELS, arpa, alpha=0.0).decode_lattice(torn, key="u1")
    assert lattice.best().text == "b" and lattice.best().times == ((0.02, 0.04),)
    (result,) = fstlm.Rescorer(arpa).rescore([lattice])
    assert (result.key, result.text) == ("u1", "a")


@pytest.mark.slow
def test_tensors():
    torch = pytest.importorskip("torch")
    logits = torch.tensor(9 * spoken("a.ab|b") - 3, requires_grad=True)
    decoder = build_ctcdecoder(LABELS)
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        assert decoder.decode(logits.to(dtype)) == "aab b"
        assert decoder.decode_batch(None, logits.to(dtype)[None]) == ["aab b"]
    assert decoder.decode_beams(logits)[0][0] == decoder.decode_lattice(logits).best().text


@pytest.mark.slow
def test_neither_tensorflow_nor_pytorch_is_imported(arpa):
    program = (
        "import sys; from fstlm.ctc import build_ctcdecoder; "
        f"decoder = build_ctcdecoder({LABELS}, {arpa!r}); "
        "print(decoder.decode_beams([[0., 0., 1., 0.]])[0][0], "
        "*{'tensorflow', 'torch', 'transformers', 'kenlm'} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("a\n", "")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.decode(np.zeros((2, 7))), "7 columns"),
        (lambda d: d.decode(np.full((2, 4), np.nan)), "NaN"),
        (lambda d: d.decode(spoken("a"), 0), "beam_width"),
        (lambda d: d.decode(spoken("a"), beam_prune_logp=10), "beam_prune_logp"),
        (lambda d: d.decode(spoken("a"), token_min_logp=None), "token_min_logp"),
        (lambda d: d.decode(spoken("a"), hotwords="ab"), "list of words"),
        (lambda d: d.decode(spoken("a"), lm_start_state=object()), "from decode_beams"),
        (lambda d: d.decode_batch([spoken("a")], [spoken("a")]), "pool or None"),
        (lambda d: d.cleanup() or d.decode(spoken("a")), "after cleanup"),
        (lambda d: d.load_from_dir("."), "alphabet.json"),
        (lambda _: build_ctcdecoder(LABELS).decode(spoken("a"), lm_start_state=()), "needs a"),
        (lambda _: build_ctcdecoder(["a", "a"]), "listed 2 times"),
        (lambda _: build_ctcdecoder({"b": 1, "a": 0}), "order of the columns"),
        (lambda _: build_ctcdecoder(LABELS, "missing.arpa"), "missing.arpa"),
        (lambda _: build_ctcdecoder(LABELS, len), "only a word n-gram"),
    ],
)
def test_bad_input_raises_both_kinds_of_error(arpa, call, message):
    with pytest.raises(ValueError, match=message) as raised:
        call(build_ctcdecoder(LABELS, arpa))
    assert isinstance(raised.value, fstlm.InputError)


def test_weights_with_no_model_get_a_warning(caplog):
    build_ctcdecoder(LABELS).reset_params()
    assert not caplog.messages
    build_ctcdecoder(LABELS, alpha=0.1).reset_params(beta=1.0)
    assert ["no effect" in message for message in caplog.messages] == [True, True]


def test_the_signatures_are_pyctcdecodes():
    pyctcdecode = pytest.importorskip("pyctcdecode")

    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert parameters(build_ctcdecoder) == parameters(pyctcdecode.build_ctcdecoder)
    assert parameters(LanguageModel) == parameters(pyctcdecode.LanguageModel)
    for name, method in inspect.getmembers(BeamSearchDecoderCTC, inspect.isroutine):
        if not name.startswith("_") and name != "decode_lattice":
            assert parameters(method) == parameters(getattr(pyctcdecode.BeamSearchDecoderCTC, name))
