"""One lattice's fault, or one dropped stream, has no bearing on the others."""

import multiprocessing
from pathlib import Path

import numba
import numpy as np
import pytest

import fstlm
from fstlm.lattice.constructors import lattice_of_words
from fstlm.lattice.kernel import Kernel
from tests.conftest import ROOT

STORED = ROOT / "tests" / "stored" / "1"
ARPA = ROOT / "tests" / "stored" / "journal-1" / "lm.arpa"


class Faulty(fstlm.Scorer):
    """Each unit costs 1, but for those of one letter, which give `fault` or raise it."""

    def __init__(self, encoding, letter, fault):
        self.encoding = encoding
        self.unit = encoding.units.index(letter)
        self.fault = fault

    def start(self):
        return 0

    def advance(self, states, units):
        return states

    def cost(self, states, units):
        if self.fault is MemoryError:
            if self.unit in units:
                raise MemoryError
            return np.ones(len(units))
        return np.where(units == self.unit, self.fault, 1.0)


@pytest.mark.parametrize("fault", [np.nan, np.inf, MemoryError])
@pytest.mark.parametrize("method", ["fst", "both"])
def test_a_fault_in_the_search_fails_only_its_lattice(tmp_path, fault, method):
    (tmp_path / "text").write_text("a b\n")
    scorer = Faulty(fstlm.learn(tmp_path / "text", "char"), "a", fault)
    words = ["a", "b", "bb", "ba", "bbb"]
    rescorer = fstlm.Rescorer(scorer, method=method)
    results = list(rescorer.rescore(lattice_of_words(word, [word]) for word in words))
    assert [result.text for result in results] == ["", "b", "bb", "", "bbb"]
    assert [result.best.cost for result in results if result.best] == [3, 4, 5]
    assert results[3].error.startswith("lattice ba: ") and rescorer.report.failed == 2


def test_a_search_that_grows_too_large_fails_only_its_lattice(monkeypatch):
    rescorer = fstlm.Rescorer(ARPA, beam=6)
    monkeypatch.setattr("fstlm.search.lattice_search.MAX_HYPOTHESES", 30)
    lattices = [lattice_of_words(str(length), ["left"] * length) for length in (1, 190, 2)]
    short, long, other = rescorer.rescore(lattices)
    assert (short.text, other.text) == ("left", "left left") and "hypotheses" in long.error


@pytest.mark.slow
def test_streams_share_workers_and_outlive_them(monkeypatch, caplog):
    monkeypatch.setattr("fstlm.parallel.workers.CHUNK_LATTICES", 1)
    lattices = [lattice_of_words(str(number), ["left"]) for number in range(8)]
    with fstlm.Rescorer(ARPA, jobs=1) as rescorer:
        dropped, paused = rescorer.rescore(lattices), rescorer.rescore(lattices)
        keys = [next(dropped).key, next(paused).key]
        workers = multiprocessing.active_children()
        dropped.close()
        keys.append(next(paused).key)
        assert multiprocessing.active_children() == workers
        rescorer.close()
        keys += [result.key for result in paused]
    assert keys == ["0", *"01234567"]
    assert not caplog.messages and not multiprocessing.active_children()


def test_a_kernel_compiles_where_there_is_no_cache():
    double = eval("lambda number: 2 * number")  # it has no file, so Numba has nowhere to cache it
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(double, cache=True)
    assert Kernel(double)(21) == 42


def test_mismatched_models_are_warned_of_in_their_order(caplog):
    rescorer = fstlm.Rescorer(dict.fromkeys("qwerty", fstlm.load_scorer(ARPA)))
    list(rescorer.rescore([lattice_of_words("1", ["elsewhere"])]))
    assert [record.args[1] for record in caplog.records] == list("qwerty")
    assert " 1 lattice in " in rescorer.report.lines()[0]


def test_an_nbest_list_says_what_it_cannot_give(caplog):
    fstlm.Rescorer(ARPA, nbest=2, beam=1).rescore([], top=3)
    assert "--beam has no effect" in caplog.text and "--top 3 is cut to 2" in caplog.text


@pytest.mark.slow
def test_a_decoder_says_what_it_cannot_do(caplog):
    decoder = fstlm.Decoder(STORED / "translation", beam=2)
    with pytest.raises(fstlm.InputError, match="takes strings"):
        list(decoder.decode(Path("source.txt"), top=3))
    assert "--top 3 is cut to 2" in caplog.text


@pytest.mark.slow
def test_a_fault_in_the_beam_search_fails_only_its_sentence(monkeypatch):
    decoder = fstlm.Decoder(STORED / "translation", beam=2)
    expected = [result.text for result in decoder.decode(["a", "b"])]

    def decode(contents, *others, decode=fstlm.pipeline.decoder.decode):
        if "a a" in contents:
            raise fstlm.InputError("overflow")
        return decode(contents, *others)

    monkeypatch.setattr("fstlm.pipeline.decoder.decode", decode)
    first, second, third = decoder.decode(["a", "a a", "b"])
    assert [first.text, third.text] == expected and second.error == "sentence 2: overflow"
