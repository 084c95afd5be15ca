import json

import pytest

import fstlm
from fstlm.pipeline.inputs import recording_of, with_contexts
from tests.conftest import DEMO
from tests.oracles import Graph, lstm_cost


def lattice(key, *slots):
    return Graph.sausage([slot.split() for slot in slots]).lattice(key)


def test_an_lstm_keeps_its_memory_from_the_sentences_before(model):
    def units(text):
        return [unit for spelling in model.encoding.encode(text.split()) for unit in spelling]

    first, plain = units("ein Hund"), lattice("key", "ein", "Mann")
    expected = lstm_cost(model, [*first, 0, *units("ein Mann")], skip=len(first) + 1)
    after, alone = fstlm.Rescorer(model).rescore([plain.with_context("ein Hund"), plain])
    assert after.best.scores["nlm"] == pytest.approx(expected, abs=1e-3)
    assert alone.best.scores["nlm"] == pytest.approx(lstm_cost(model, units("ein Mann")), abs=1e-3)
    assert next(fstlm.score("ein Mann", model, context="ein Hund")) == pytest.approx(expected, 1e-4)
    assert abs(expected - alone.best.scores["nlm"]) > 0.01


def test_each_recording_has_its_own_previous_sentences(tmp_path):
    keys = ["a-1", "a-2", "b-1", "a-3", "a-4", "a-5"]
    lattices = [lattice(key, f"{key.upper()} worse") for key in keys]
    lattices[3] = fstlm.Lattice.unreadable("a-3", "broken")
    (tmp_path / "lines").write_text("".join(f"{key} about {key}\n" for key in reversed(keys[1:])))
    given = list(with_contexts(lattices, "one\ntwo", tmp_path / "lines", 2, {}))
    assert given[0].context == ("one", "two")
    assert given[2].context == ("one", "two", "about b-1")
    assert given[5].context == ("one", "two", "A-2", "A-4", "about a-5")


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        ("1272-128104-0000", "1272-128104-0001", "1272-135031-0000"),
        ("sw02001-A_000098-001156", "sw02001-A_001980-002131", "sw02005-A_000098-001156"),
        ("talk1_9", "talk1_10", "talk2_9"),
        ("0001", "1000", "a1"),
    ],
)
def test_a_recording_is_told_from_the_key(one, same, other):
    assert recording_of(one) == recording_of(same) != recording_of(other)


def test_the_commands_agree_on_a_prompt(run, tmp_path):
    (tmp_path / "lattice.txt").write_text("0 1 Hunde\n1\n")
    (tmp_path / "text").write_text("Hunde\n")
    flags = "--model", DEMO, "--prompt", "zwei Hunde spielen ."
    answer = json.loads(run("rescore", "lattice.txt", *flags, "--output-format", "jsonl").out)
    assert answer["scores"]["nlm"] == pytest.approx(float(run("score", "text", *flags).out), 1e-4)
    assert run("score", "text", *flags).out != run("score", "text", *flags[:2]).out


def test_previous_sentences_are_chosen_with_the_given_weights(caplog):
    lattices = [lattice(key, "cheap dear") for key in ("1", "2")]
    *_, last = with_contexts(lattices, None, None, 1, {"lattice": -1, "nlm": 2})
    assert last.context == ("dear",) and not caplog.text
    list(with_contexts([lattice("a", "x"), lattice("b", "x")], None, None, 1, {}))
    assert "no two lattices share a recording" in caplog.text


def test_a_prompts_accents_may_be_decomposed(demo):
    one, other = (next(fstlm.score("ein", demo, context=text)) for text in ("für", "fu\u0308r"))
    assert one == other
