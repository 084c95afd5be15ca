import gzip
import itertools
import math
import pickle
import random
import struct
import zlib
from pathlib import Path

import numba
import numpy as np
import pytest

import fstlm
from fstlm.ngram import trie
from fstlm.ngram.lookup import score_word, score_words
from fstlm.ngram.model import NgramModel
from fstlm.ngram.ranges import range_probability_function
from fstlm.ngram.trie import Section
from tests.conftest import ROOT
from tests.ngram.models import WORDS, RandomModel, costs_of

KENLM = ROOT / "tests" / "ngram" / "kenlm"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("order", range(1, 8))
def test_costs_follow_the_definition(either_kernels, monkeypatch, order, seed):
    monkeypatch.setattr(trie, "ROWS_AT_ONCE", 7)
    oracle = RandomModel(order, seed)
    sentences = oracle.sentences()
    assert costs_of(oracle.build(), sentences) == pytest.approx(list(map(oracle.cost, sentences)))


@pytest.mark.parametrize("seed", range(2))
def test_look_ups_in_a_batch_are_those_made_one_by_one(either_kernels, seed):
    tables = RandomModel(5, seed).build().tables
    all_states = range(-1, len(tables.trie.back_offs) + 1)
    pairs = [*itertools.product(all_states, range(len(WORDS))), (0, -1), (0, len(WORDS))]
    found = score_words(tables, *np.array(pairs).T.copy())
    np.testing.assert_allclose(np.transpose(found), [score_word(tables, *each) for each in pairs])


@pytest.mark.parametrize("seed", range(4))
def test_a_state_is_the_longest_end_of_the_history_that_matters(seed):
    oracle = RandomModel(4, seed)
    model = oracle.build()
    matters = {ngram[:length] for ngram in oracle.logs for length in range(len(ngram))}
    matters |= {ngram for ngram, back_off in oracle.back_offs.items() if back_off}
    histories = list(itertools.product(WORDS, repeat=4))
    states = np.full(len(histories), model.empty_state)
    for words in zip(*histories, strict=True):
        _, states = model.score(states, model.word_ids(words))
    ends = [next(each[n:] for n in range(5) if each[n:] in matters) for each in histories]
    assert len(set(ends)) == len(set(states)) == len(set(zip(ends, states, strict=True))) > 10


@pytest.mark.parametrize("name", ["lm.ngram", "lm.arpa", "lm.arpa.gz"])
@pytest.mark.parametrize("order", [1, 2, 5])
def test_a_saved_model_is_the_same_whatever_it_is_renamed(either_kernels, tmp_path, name, order):
    model = RandomModel(order, 1).build()
    model.save(tmp_path / name)
    opened = NgramModel.load((tmp_path / name).rename(tmp_path / "other"))
    for copy in (opened, pickle.loads(pickle.dumps(opened))):
        assert copy.words == WORDS
        np.testing.assert_equal(copy.sections(), model.sections())


def test_every_number_survives_being_written_as_arpa(either_kernels, tmp_path):
    dice = np.random.default_rng(0)
    edges = [0, -1, -10, -9.999999, -99, -100, -99999, 0.5, -1e-7]
    logs = np.r_[edges, -(10 ** dice.uniform(-7, 3, 500))].astype(np.float32)
    words = ["<unk>", *map(str, range(1, len(logs)))]
    unigrams = Section(np.arange(len(logs))[:, None], logs, logs)
    NgramModel.from_sections(words, [unigrams]).save(tmp_path / "lm.arpa")
    lines = (tmp_path / "lm.arpa").read_text().splitlines()[4:-2]
    assert [np.float32(line.split("\t")[0]) for line in lines] == list(logs)
    assert list(NgramModel.load(tmp_path / "lm.arpa").sections()[0].log_probs) == list(logs)


@pytest.mark.slow
def test_kenlm_reads_what_is_written(tmp_path):
    import kenlm

    fstlm.load_scorer(KENLM / "trigram.arpa").save(tmp_path / "lm.arpa")
    ours, theirs = (kenlm.Model(str(p)) for p in (tmp_path / "lm.arpa", KENLM / "trigram.arpa"))
    for sentence in (KENLM / "text.txt").read_text().splitlines():
        assert ours.score(sentence + " new at") == theirs.score(sentence + " new at")


def test_what_cannot_be_built_or_saved(tmp_path):
    with pytest.raises(fstlm.InputError, match=r"lm.bin: .* must end in .ngram or .arpa"):
        RandomModel(1, 0).build().save(tmp_path / "lm.bin")
    unigrams = Section(np.array([[0], [1]]), np.zeros(2), np.zeros(2))
    for words in (["a", "b c"], ["a", ""], ["a", "a"], ["a"]):
        with pytest.raises(fstlm.InputError, match="word"):
            NgramModel.from_sections(words, [unigrams])


def test_every_kind_of_model_has_one_numba_type():
    paths = KENLM / "trigram.arpa", KENLM / "trie.bin", ROOT / "tests/stored/ngram-1/lm.ngram"
    models = [RandomModel(1, 0).build(), *map(NgramModel.load, paths)]
    models += [pickle.loads(pickle.dumps(model)) for model in models]
    assert len({numba.typeof(model.tables) for model in models}) == 1


@pytest.mark.parametrize("path", [KENLM / "trigram.arpa", KENLM / "probing.bin"], ids=str)
def test_the_probability_of_a_range_of_words(either_kernels, path):
    model, dice = NgramModel.load(path), np.random.default_rng(0)
    word_ids = dice.permutation(model.vocabulary.size)[:40]
    states = np.full(60, model.start_state)
    for words in (["the", "a", "we"] * 20, ["ferry", "small", "rain", "new"] * 15):
        _, states = model.score(states, model.word_ids(words))
    starts, stops = np.sort(dice.integers(0, 41, (2, 60)), axis=0)
    expected = [
        np.exp(-model.score(np.full(stop - start, state), word_ids[start:stop])[0]).sum()
        for state, start, stop in zip(states, starts, stops, strict=True)
    ]
    found = range_probability_function(model, word_ids)(states, starts, stops)
    assert found == pytest.approx(expected)


@pytest.fixture
def packed(tmp_path):
    RandomModel(3, 0).build().save(tmp_path / "whole.ngram")
    return (tmp_path / "whole.ngram").read_bytes()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_an_ngram_file_is_mapped_unless_it_is_compressed(packed, tmp_path):
    (tmp_path / "lm.ngram.gz").write_bytes(gzip.compress(packed))
    mapped, copied = map(NgramModel.load, [tmp_path / "whole.ngram", tmp_path / "lm.ngram.gz"])
    np.testing.assert_equal(copied.sections(), mapped.sections())
    maps = Path("/proc/self/maps").read_text().splitlines()
    (line,) = [line for line in maps if str(tmp_path) in line]
    start, stop = (int(address, 16) for address in line.split()[0].split("-"))
    assert all(start <= array.ctypes.data < stop for array in mapped.tables.trie)


def test_any_cut_or_changed_byte_is_an_error(packed, tmp_path):
    dice = random.Random(0)
    contents = [packed + b"\n"]
    for at in [*range(70), *range(70, len(packed), 13), len(packed) - 1]:
        changed = bytes([packed[at] ^ 1 << dice.randrange(8)])
        contents += [packed[:at], packed[:at] + changed + packed[at + 1 :]]
    for number, content in enumerate(contents):
        (path := tmp_path / f"{number}.ngram").write_bytes(content)
        with pytest.raises(fstlm.InputError, match=f"{number}.ngram: "):
            NgramModel.load(path)


def test_a_later_version_is_refused(packed, tmp_path):
    (tmp_path / "lm.ngram").write_bytes(packed[:16] + struct.pack("<I", 2) + packed[20:])
    with pytest.raises(fstlm.InputError, match=r"has format version 2, .* upgrade fstlm"):
        NgramModel.load(tmp_path / "lm.ngram")


@pytest.mark.filterwarnings("ignore:invalid value")
def test_nonsense_with_a_right_checksum_neither_crashes_nor_hangs(either_kernels, packed, tmp_path):
    """As plain Python, a read beyond an array would be an IndexError."""
    dice, sentences = random.Random(0), RandomModel(3, 0).sentences()[::2]
    refused = 0
    for number in range(150):
        body = bytearray(packed[24:])
        for _ in range(1 + number % 5):
            value = dice.choice([-1, -(2**31), 2**31 - 1, dice.randrange(70)])
            struct.pack_into("<i", body, 4 * dice.randrange(len(body) // 4), value)
        checksum = struct.pack("<I", zlib.crc32(body))
        (path := tmp_path / f"{number}.ngram").write_bytes(packed[:20] + checksum + body)
        try:
            model = NgramModel.load(path)
            assert all(map(math.isfinite, costs_of(model, sentences)))
            model.save(tmp_path / "lm.arpa")
        except fstlm.InputError:
            refused += 1
    assert 50 < refused < 150
