"""Words and keys are compared in normal form, and written with the lattice's own bytes and ids."""

import math

import pynini
import pytest

import fstlm
from fstlm.encoding.running_text import running_text
from fstlm.formats.references import Sentences
from fstlm.lattice.constructors import lattice_of_words
from fstlm.metrics import pairwise
from fstlm.pipeline.streams import find_lattice

COMPOSED = "f\u00fcr"
DECOMPOSED = "fu\u0308r"
NUMBER = "2\u00a0500"
AWKWARD = (DECOMPOSED, COMPOSED, NUMBER, "\u212b", "a\u3000b", "x\u2028y", "\u0958", "n\x85\x1c")
KEY = "Mu\u0308nchen\u202f1"
ARPA = f"""\\data\\
ngram 1=6
\\1-grams:
-99 <s>
-1 </s>
-9 <unk>
-2 {COMPOSED}
-3 {NUMBER}
-4 ja
\\end\\
"""


def saved(path, text):
    path.write_text(text)
    return path


def choices(tmp_path, *words):
    """A lattice with a path of one word for each word, the first of them the best."""
    arcs = "".join(f"0 1 {word} {cost}\n" for cost, word in enumerate(words))
    return next(fstlm.read_lattices(saved(tmp_path / "choices.txt", arcs + "1\n")))


@pytest.mark.parametrize(
    "format", ["far", "fst", "text", "kaldi", "kaldi-text", "slf", "plf", "nbest"]
)
def test_every_format_keeps_the_bytes(tmp_path, format):
    fstlm.write_lattices([lattice_of_words(KEY, AWKWARD)], tmp_path / "out", format)
    table = tmp_path / "out.words.txt"
    (read,) = fstlm.read_lattices(tmp_path / "out", table if table.exists() else None)
    assert read.best().words == AWKWARD
    assert read.key == KEY or format in ("plf", "nbest")


@pytest.mark.parametrize("format", ["text", "kaldi", "trn", "nbest"])
def test_hypotheses_keep_the_bytes_and_match_their_references(run, tmp_path, format):
    fstlm.write_lattices([lattice_of_words(KEY, AWKWARD)], tmp_path / "in.far")
    run("best", "in.far", "--output-format", format, "-o", "out")
    assert " ".join(AWKWARD).encode() in (tmp_path / "out").read_bytes()
    if format in ("kaldi", "trn"):
        assert KEY.encode() in (tmp_path / "out").read_bytes()
        assert "WER = 0.00" in run("oracle", "in.far", "--references", "out").err


def test_a_pynini_table_keeps_its_bytes():
    fst = lattice_of_words("u", AWKWARD).to_fst()
    assert isinstance(fst, pynini.Fst)
    assert fstlm.Lattice.from_fst(fst).best().words == AWKWARD


def test_two_ids_of_one_word_stay_apart_and_are_one_string(tmp_path):
    table = {0: "<eps>", 4: "ja", 5: "ja", 6: "<sil>", 7: "<sil>"}
    text = "u\n0\t1\t5\t1,0,\n0\t1\t4\t2,0,\n1\t2\t6\t0,0,\n2\t3\t7\t0,0,\n3\t0,0,\n\n"
    (lattice,) = fstlm.read_lattices(saved(tmp_path / "in", text), table)
    assert [hypothesis.text for hypothesis in lattice.nbest(5)] == ["ja"]
    assert fstlm.Lattice.from_fst(lattice.to_fst()).best().text == "ja"

    fstlm.write_lattices(
        [lattice, lattice_of_words("v", ["neu"])], tmp_path / "out", "kaldi-text", table
    )
    assert (tmp_path / "out").read_text().replace("u \n", "u\n").startswith(text)
    words = (tmp_path / "out.words.txt").read_text()
    assert words == "<eps> 0\nja 4\nja 5\n<sil> 6\n<sil> 7\nneu 8\n"


def test_a_kaldi_table_in_another_normal_form_gives_its_id(tmp_path):
    lattices = [lattice_of_words("u", [DECOMPOSED])]
    fstlm.write_lattices(lattices, tmp_path / "out", "kaldi", {9: COMPOSED})
    assert next(fstlm.read_lattices(tmp_path / "out")).best().text == "9"


@pytest.mark.parametrize("method", ["fst", "online"])
def test_an_ngram_model_finds_the_words_that_it_lists(tmp_path, method):
    log10_costs = {DECOMPOSED: 2, NUMBER: 3, "ja\u00a0ja": 8}
    rescorer = fstlm.Rescorer(saved(tmp_path / "lm.arpa", ARPA), method=method)
    results = rescorer.rescore(lattice_of_words("u", [word]) for word in log10_costs)
    for result, (word, cost) in zip(results, log10_costs.items(), strict=True):
        assert result.best.words == (word,)
        assert result.best.scores["nlm"] == pytest.approx((cost + 1) * math.log(10))
        assert next(fstlm.score(word, tmp_path / "lm.arpa")) == pytest.approx(
            result.best.scores["nlm"]
        )


@pytest.mark.parametrize("normalise", ["none", "fold", "thesis"])
def test_an_encoding_spells_both_forms_alike(tmp_path, normalise):
    text = saved(tmp_path / "text", f"{COMPOSED} 2 500\n")
    encoding = fstlm.learn(text, "char", normalise=normalise)
    assert encoding.spell(DECOMPOSED) == encoding.spell(COMPOSED)
    assert encoding.spell(NUMBER) == encoding.spell("2") + encoding.spell("500")


def test_a_pretrained_model_reads_the_normal_form():
    assert running_text([DECOMPOSED]) == COMPOSED


def test_a_transducer_fits_its_table_in_either_form(run, tmp_path):
    fstlm.learn(saved(tmp_path / "text", f"{COMPOSED}\n"), "char").save(tmp_path / "char")
    saved(tmp_path / "composed", f"<eps> 0\n{COMPOSED} 1\n")
    saved(tmp_path / "decomposed", f"<eps> 0\n{DECOMPOSED} 1\n")
    saved(tmp_path / "in.txt", "0 1 1\n1\n")
    run("compile", "char", "--symbols", "composed", "-o", "m.fst")
    options = "--encoding", "char", "--symbols", "decomposed", "--transducer", "m.fst"
    run("compose", "in.txt", *options, "-o", "out.far")
    assert run("best", "out.far").out == DECOMPOSED + "\n"


def test_the_oracle_compares_normal_forms(tmp_path):
    assert choices(tmp_path, "x", DECOMPOSED).oracle(COMPOSED).text == DECOMPOSED
    assert choices(tmp_path, "x", COMPOSED).oracle(DECOMPOSED).text == COMPOSED
    assert choices(tmp_path, "2", NUMBER).oracle(NUMBER).text == NUMBER
    assert choices(tmp_path, "x", "500").oracle(NUMBER).text == "500"


def test_metrics_compare_normal_forms(tmp_path):
    results = [fstlm.Result(KEY, [fstlm.Hypothesis((DECOMPOSED, "a", "b", "c"), 0, {})])]
    references = saved(tmp_path / "text", f"M\u00fcnchen\u202f1 {COMPOSED} a\u00a0b c\n")
    assert fstlm.evaluate(results, references, "wer").score == 0
    assert fstlm.evaluate(results, references, "bleu").score == pytest.approx(100)
    assert not pairwise.word_errors([[COMPOSED], [DECOMPOSED]]).any()


def test_keys_are_compared_in_normal_form():
    lattice = lattice_of_words(DECOMPOSED, ["a"])
    assert find_lattice([lattice], COMPOSED) is lattice
    sentences = Sentences.parse("text", [f"{COMPOSED}\u00a0a b"], None, [DECOMPOSED])
    assert (sentences.keys, sentences.texts) == ([DECOMPOSED], ["a b"])
