import lzma
import math
import random
import subprocess
import sys

import numpy as np
import pytest

import fstlm
from fstlm.encoding.text import split_words
from fstlm.lattice.constructors import lattice_of_words
from tests.conftest import DEMO, ROOT, SAMPLE
from tests.oracles import BackOff, Graph

FIRST_PASS_4GRAM = "multi30k/first-pass-4gram.arpa.xz"
WORDS = ["ein", "Mann", "Haus", "größer", "\\", "<", "@@"]
SMALL = "\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n-99 <s> -1\n-1 </s>\n-2 a -0.5\n\n\\2-grams:\n-0.25 <s> a\n\n\\end\\\n"  # noqa: E501


def kenlm_costs(path, sentences):
    import kenlm

    model = kenlm.Model(str(path))
    return [-math.log(10) * model.score(sentence) for sentence in sentences]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_costs_are_kenlms_and_the_formulas(tmp_path, seed):
    model, dice = BackOff(WORDS, seed, gaps=seed % 2), random.Random(seed)
    sentences = [" ".join(dice.choices([*WORDS, "new"], k=n % 12)) for n in range(200)]
    costs = list(fstlm.score(sentences, model.save(tmp_path / "lm.arpa")))
    assert costs == pytest.approx([model.cost(each.split()) for each in sentences])
    if not seed % 2:  # KenLM has no room for so many gaps
        assert costs == pytest.approx(kenlm_costs(tmp_path / "lm.arpa", sentences), abs=1e-3)


@pytest.fixture(scope="module")
def first_pass_4gram(data):
    return fstlm.load_scorer(data / FIRST_PASS_4GRAM)


def test_a_real_4gram_gives_kenlms_costs(data, first_pass_4gram, tmp_path):
    plain = tmp_path / "lm.arpa"
    plain.write_bytes(lzma.decompress((data / FIRST_PASS_4GRAM).read_bytes()))
    sentences = (data / "multi30k" / "val.ref.de").read_text().splitlines()
    expected = kenlm_costs(plain, sentences)
    assert list(fstlm.score(sentences, first_pass_4gram)) == pytest.approx(expected, abs=1e-3)


def test_the_search_stays_accurate_with_the_first_pass_model_taken_out(
    first_pass_4gram, demo, sample
):
    models = {"nlm": demo, "old": first_pass_4gram}

    def costs(beam):
        rescorer = fstlm.Rescorer(models, {"nlm": 1.5, "old": -1, "words": -1}, beam=beam)
        return np.array([result.best.cost for result in rescorer.rescore(sample[:50])])

    assert np.count_nonzero(costs(6) > costs(12) + 0.01) <= 1


def test_subtracting_the_first_pass_model_leaves_no_graph_cost(data):
    folder = data / "formats"
    lattices = list(fstlm.read_lattices(folder / "kaldi/an4.ark", folder / "kaldi/an4.words.txt"))
    rescorer = fstlm.Rescorer({"old": folder / "arpa/an4-trigram.arpa"}, {"old": -1})
    for lattice, result in zip(lattices, rescorer.rescore(lattices, 20), strict=True):
        assert result.best.cost == pytest.approx(lattice.best({"graph": 0}).cost, abs=2e-3)
        for each in result.hypotheses:
            assert each.scores["graph"] - each.scores["old"] == pytest.approx(0, abs=2e-3)


def test_equal_histories_recombine_so_an_exact_search_of_countless_paths_is_short(tmp_path):
    model = BackOff(WORDS)
    rescorer = fstlm.Rescorer(model.save(tmp_path / "lm.arpa"), beam=math.inf)
    (result,) = rescorer.rescore([Graph.sausage([WORDS] * 30).lattice()])
    best = {(): (0, ())}
    for _ in range(30):
        paths = [(c + k / 8, (*w, word)) for c, w in best.values() for k, word in enumerate(WORDS)]
        paths.sort(key=lambda path: -path[0] - model.cost(path[1]))
        best = {words[-2:]: (cost, words) for cost, words in paths}
    assert result.best.cost == pytest.approx(min(c + model.cost(w) for c, w in best.values()))
    assert rescorer.report.summary()["lm_steps"] < 30 * len(WORDS) ** 3


@pytest.mark.slow
def test_a_model_over_units(run, tmp_path, model):
    model.encoding.save("bpe")
    units = run("encode", SAMPLE / "sample.ref.de", "--encoding", "bpe").out.splitlines()
    BackOff(sorted(set(" ".join(units[:20]).split())), gaps=False).save(tmp_path / "lm.arpa")
    printed = run("score", SAMPLE / "sample.ref.de", "--model", "units=lm.arpa,encoding=bpe").out
    expected = kenlm_costs("lm.arpa", units)
    assert list(map(float, printed.split())) == pytest.approx(expected, abs=1e-3)


def test_options_and_unknown_words(tmp_path, caplog):
    (path := tmp_path / "lm.arpa").write_text(SMALL)

    def logarithm(sentence, options="", **settings):
        return next(fstlm.score(sentence, f"{path}{options}", **settings)) / math.log(10)

    assert logarithm("a") == logarithm("A", ",normalise=fold") == pytest.approx(1.75)
    assert not caplog.text
    assert logarithm("a", context=["a a"]) == pytest.approx(1.75)
    assert "context is left unread" in caplog.text
    assert logarithm("A") == pytest.approx(102)
    assert "100.0% of these words are unknown" in caplog.text
    assert logarithm("A", unknown=math.log(10)) == pytest.approx(103)
    assert logarithm("A a", unknown="free") == pytest.approx(1.75)


def test_a_file_however_it_was_saved(tmp_path):
    text = "A preamble\n\\1-grams:\n" + SMALL.replace("-99", "-inf").replace(" a", " \t a\u0301")
    (path := tmp_path / "lm.arpa").write_text(text.strip().replace("\n", " \r\n"), "utf-8-sig")
    assert next(fstlm.score("á", path)) == pytest.approx(1.75 * math.log(10))


@pytest.mark.parametrize("unknown", [None, 3.0, "free"])
def test_plain_text_costs_what_a_lattice_of_its_words_does(tmp_path, unknown):
    scorer = fstlm.load_scorer(BackOff([*WORDS, "<sil>"]).save(tmp_path / "lm.arpa"))
    dice, words = random.Random(0), [*WORDS, "new", "<unk>", "<s>", "</s>", "<sil>", "!NULL"]
    word_lists = [dice.choices(words, k=n % 9) for n in range(60)]
    sentences = [dice.choice([" ", "\t", " \n", "\xa0", "\v "]).join(each) for each in word_lists]
    lattices = [lattice_of_words("key", split_words(sentence)) for sentence in sentences]
    results = fstlm.Rescorer(scorer, unknown=unknown).rescore(lattices)
    expected = [result.best.scores["nlm"] for result in results]
    assert list(fstlm.score(sentences, scorer, unknown=unknown)) == pytest.approx(expected)


def test_converting_a_large_file_is_advised_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("fstlm.scorers.ngram.LARGE_ARPA_NGRAMS", 4)
    (path := tmp_path / "my lm.arpa").write_text(SMALL)
    fstlm.load_scorer(path).save(tmp_path / "lm.ngram")
    fstlm.load_scorer(path)
    fstlm.load_scorer(tmp_path / "lm.ngram")
    (message,) = caplog.messages
    assert f"fstlm ngram '{path}' -o " in message


def test_a_worker_repeats_no_warning(tmp_path, caplog):
    (path := tmp_path / "lm.arpa").write_text(SMALL.replace("1=3", "1=4"))
    assert fstlm.load_scorer(path).reopen().model.counts == [4, 1]
    assert len(caplog.messages) == 1


def test_a_small_model_does_not_start_numba():
    folder = ROOT / "tests" / "ngram" / "kenlm"
    program = """if True:
        import sys, fstlm
        for name in ("trigram.arpa", "probing.bin", "trie.bin"):
            assert len(list(fstlm.score(open("text.txt", encoding="utf-8"), name))) > 20
        assert "numba" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True)


def test_unigrams_alone_and_one_word_in_two_forms(tmp_path):
    entries = ["-99 <s> -1", "-1 </s>", "-2 é -1", "-4 e\u0301"]
    (tmp_path / "lm").write_text(
        "\n".join(["\\data\\", "ngram 1=4", "\\1-grams:", *entries, "\\end\\"])
    )
    assert next(fstlm.score("é é", tmp_path / "lm")) == pytest.approx(5 * math.log(10))


def test_units_that_the_file_lacks_are_unknown_and_stored_units_are_passed_over(run, tmp_path):
    (tmp_path / "lm.arpa").write_text(SMALL)
    (tmp_path / "one.txt").write_text("0 1 Mann\n1\n")
    run("compose", "one.txt", "--encoding", DEMO, "-o", "sub.far")
    model = "--model", f"x=lm.arpa,encoding={DEMO}"
    assert "100.00%" in run("info", "one.txt", *model).out
    done = run("rescore", "sub.far", *model, "--prompt", "ein")
    assert done.out == "Mann\n"
    assert "100.0% of these words are unknown" in done.err and "context is left unread" in done.err
