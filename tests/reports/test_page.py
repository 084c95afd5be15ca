"""A run's page, in headless Chromium."""

import math
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import sacrebleu
from playwright.sync_api import sync_playwright

import fstlm
from tests.conftest import DEMO, SAMPLE
from tests.oracles import Graph

pytestmark = pytest.mark.slow

MARKUP = [
    "<script>window.ran=1</script>",
    '"><img src=x onerror=window.ran=1>',
    "&amp;",
    "{{7*7}}\\n",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page_of(run, browser):
    """Rescore, and open the page. It may ask for nothing else, and cause no error."""
    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text))

    def opened(*arguments):
        done = run("rescore", *arguments, "--html", "page.html")
        page.goto(Path("page.html").resolve().as_uri())
        return page, done

    yield opened
    page.close()
    assert (len(requests), errors) == (1, [])


def texts(page, selector):
    return [" ".join(each.split()) for each in page.locator(selector).all_text_contents()]


def opened(page, place):
    change = page.locator("details").nth(place)
    change.locator("summary").click()
    change.locator("svg").wait_for()
    return change


def test_the_page_says_what_the_commands_say(run, page_of, sample):
    fstlm.write_lattices(sample[:25], "few.far")
    meant = (SAMPLE / "sample.ref.de").read_text().splitlines()[:25]
    Path("meant").write_text("\n".join(meant))
    given = "few.far", "--model", DEMO, "--weights", DEMO / "weights.json"
    page, done = page_of(*given, "--references", "meant", "--method", "both")
    before, after = run("best", "few.far").out.splitlines(), done.out.splitlines()
    oracle = run("oracle", "few.far", "--references", "meant").out.splitlines()
    assert after == run("rescore", *given).out.splitlines()

    def bleu(lines):
        return sacrebleu.corpus_bleu(lines, [meant], tokenize="none").score

    assert texts(page, "dd") == [f"{bleu(lines):.2f}" for lines in (before, after, oracle)]
    assert texts(page, "#time b") == ["fst", "online"]
    gains = {
        f"{n + 1:04}": bleu(after) - bleu([*after[:n], old, *after[n + 1 :]])
        for n, old in enumerate(before)
        if old != after[n]
    }
    most = sorted(gains.values(), reverse=True)
    assert list(map(float, texts(page, ".gain"))) == pytest.approx(most, abs=1e-3)
    page.select_option("#order", "least")
    assert list(map(float, texts(page, ".gain"))) == pytest.approx(most[::-1], abs=1e-3)
    page.select_option("#order", "input")
    assert texts(page, ".key") == list(gains)

    key, change = next(iter(gains)), opened(page, 0)
    explained = run("explain", *given, "--key", key).out
    for side, (kind, lines) in enumerate({"old": before, "new": after}.items()):
        labels = texts(change, f".edge.{kind} text, .edge.both text")
        assert sorted(each.split()[0] for each in labels) == sorted(lines[int(key) - 1].split())
        _, _, totals, *rows = (line.split("|")[side].split() for line in explained.splitlines())
        assert texts(change, f".totals td:nth-child({side + 3})") == totals[1:]
        words = texts(change, f".by-word td:nth-child({side + 1})")
        assert [word for word in words if word] == [row[0] for row in rows if row]
    width = change.locator("svg").bounding_box()["width"]
    change.locator("input").press("End")
    assert change.locator("svg").bounding_box()["width"] > 1.9 * width
    page.fill("#find", key)
    assert page.locator("details:visible").count() == 1


def test_words_and_keys_stay_text(page_of):
    lattice = Graph.sausage([["plain", word] for word in MARKUP]).lattice()
    cyclic = Graph.sausage([["a"], ["b"]])
    cyclic.arcs.append((1, 0, "c", 1.0))
    fstlm.write_lattices(
        [replace(lattice, key=MARKUP[0]), replace(cyclic.lattice(), key=MARKUP[1])], "odd.far"
    )
    Path("meant").write_text(f"{' '.join(MARKUP)}\na b\n")
    lm = "\\data\\\nngram 1=4\n\n\\1-grams:\n-99 <s>\n-1 </s>\n-9 plain\n-1 <unk>\n\n\\end\\\n"
    Path("lm.arpa").write_text(lm)
    page, done = page_of(
        "odd.far", "--model", "<b>=lm.arpa", "--references", "meant", "--metric", "wer"
    )
    change = opened(page, 0)
    assert done.status == 1 and MARKUP[1] in texts(page, "#errors li")[0]
    assert (texts(page, ".key"), texts(page, "ins")) == ([MARKUP[0]], [" ".join(MARKUP)])
    assert {*MARKUP, "<b>"} <= {*texts(change, "td")}
    assert [each.rpartition(" / ")[0] for each in texts(change, ".edge.new text")] == MARKUP
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [
        None,
        1,
        0,
    ]


def test_with_no_references_the_gain_is_in_cost(run, page_of, sample, trigram):
    fstlm.write_lattices(sample[:9], "few.far")
    page, _ = page_of("few.far", "--model", trigram, "--to", "far", "-o", "out.far")
    old, new = texts(opened(page, 0), ".sum td")[2:4]
    assert float(texts(page, ".gain")[0]) == pytest.approx(float(old) - float(new), abs=0.02)
    assert float(old) > float(new) and "--references" in texts(page, "#metric")[0]


def unigrams(**log_probabilities):
    entries = {"<s>": -99, "</s>": -1, "<unk>": -3, **log_probabilities}
    lines = "".join(f"{value} {word}\n" for word, value in entries.items())
    Path("lm.arpa").write_text(
        f"\\data\\\nngram 1={len(entries)}\n\n\\1-grams:\n{lines}\n\\end\\\n"
    )
    return "lm.arpa"


def with_references(slots_by_key, references):
    lattices = [Graph.sausage(slots).lattice(key) for key, slots in slots_by_key.items()]
    fstlm.write_lattices(lattices, "in.far")
    Path("meant").write_text("".join(f"{line}\n" for line in references))
    return "in.far", "--references", "meant", "--metric", "wer"


def test_the_first_pass_has_the_lattices_own_weights(run, page_of):
    inputs = with_references({f"u{n}": [["sun", "son"]] for n in range(12)}, ["sun"] * 12)
    options = "--model", unigrams(sun=-1, son=-2), "--weight", "lattice=-1"
    page, _ = page_of(*inputs, *options)
    assert texts(page, "dd") == ["0.00"] * 3
    assert texts(page, "#verdict") == ["Rescoring leaves the WER as it is (p = 1.0000)."]
    assert "100.00" in texts(page, "#reweighted")[0]
    assert "son" not in run("explain", "in.far", "--key", "u0", *options).out
    assert not texts(page, ".warning")


def test_a_reference_is_shown_as_written(page_of):
    reference = "{ the / a } { sun / star }"
    inputs = with_references({"u": [["the"], ["sun", "son"]]}, [f"{reference} (u)"])
    page, _ = page_of(*inputs, "--model", unigrams(sun=-2, son=-1))
    opened(page, 0)
    assert texts(page, ".reference bdi") == [reference]


def test_a_loss_is_called_worse_and_oovs_get_a_warning(page_of):
    sentences = {f"u{n}": [["the"], ["sun", "son"]] for n in range(12)}
    inputs = with_references(sentences, ["the sun"] * 11 + ["the moon"])
    page, _ = page_of(*inputs, "--model", unigrams(sun=-2, son=-1))
    assert "significantly worse, by 45.83 points (p = 0.0005)" in texts(page, "#verdict")[0]
    assert texts(page, ".gain") == ["0.000"] + ["-4.167"] * 11
    assert "33.3%" in texts(page, ".warning")[0]


def test_find_and_the_back_button(page_of):
    sentences = {
        "one": [["the"], ["sun", "son"], ["rose"]],
        "two": [["a"], ["sun", "son"], ["set"]],
        "three": [["caf\u00e9"], ["noir"]],
    }
    inputs = with_references(sentences, ["the sun rose", "a son sat", "caf\u00e9 noir"])
    page, _ = page_of(*inputs, "--model", unigrams(sun=-2, son=-1))
    for phrase, keys in {
        "the sun rose": ["one"],
        "The  son rose": ["one"],
        "son sat": ["two"],
        "sun son": [],
        "12.5": [],
        "cafe\u0301 noir": ["three"],
    }.items():
        page.fill("#find", phrase)
        assert texts(page, ".key:visible") == keys
        assert (texts(page, "#found") == ["No sentence matches."]) == (not keys)
    assert texts(page, ".status") == ["did not change"]

    def view():
        return page.input_value("#order"), texts(page, ".key"), texts(page, "[open] .key")

    page.fill("#find", "")
    opened(page, 0)
    page.select_option("#order", "least")
    opened(page, 0)
    assert view() == ("least", ["one", "two"], ["one", "two"])
    page.go_back()
    assert view() == ("least", ["one", "two"], ["two"])
    page.go_back()
    assert view() == ("most", ["two", "one"], ["two"])
    page.go_back()
    assert view() == ("most", ["two", "one"], [])
    page.go_forward()
    other_tab = page.context.browser.new_page()
    other_tab.goto(page.url)
    assert texts(other_tab, "[open] .key") == ["two"]
    other_tab.close()


@pytest.mark.parametrize("width", [390, 1280])
def test_every_cost_can_be_reached(page_of, width):
    inputs = with_references({"u": [["Donaudampfschiff" * 3], ["sun", "son"]] * 30}, ["sun"])
    lm = unigrams(sun=-2, son=-1)
    models = [f"--model=language_model_{n}={lm}" for n in range(6)]
    page, _ = page_of(*inputs, *models, "--weight", "language_model_0=2")
    page.set_viewport_size({"width": width, "height": 800})
    change = opened(page, 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    change.locator(".scroll").last.evaluate("frame => frame.scrollTo(1e6, 0)")
    box = change.locator(".by-word td").last.bounding_box()
    assert 0 < box["x"] < box["x"] + box["width"] <= width

    assert texts(change, ".by-word mark") == ["son"] * 30
    parts = [float(text) for text in texts(change, ".totals td:nth-child(2)")]
    each_model = -30 * math.log(10)
    expected = [30 / 8, 2 * each_model, *[each_model] * 5]
    assert parts == pytest.approx([*expected, sum(expected)], abs=0.01)


def test_a_long_recording_is_shown_in_passages(page_of):
    slots = [[f"w{n}"] for n in range(600)]
    slots[100] = slots[400] = ["sun", "son"]
    reference = [slot[0] for slot in slots]
    reference[100] = "son"
    inputs = with_references({"call": slots}, [" ".join(reference[7:])])
    page, _ = page_of(*inputs, "--model", unigrams(sun=-2, son=-1))
    assert texts(page, ".gain") == [f"{sign * 100 / 593:+.3f}" for sign in (1, -1)]
    change = opened(page, 0)
    first, last = map(int, re.findall(r"\d+", texts(change, ".key")[0]))
    assert first <= 101 <= last < first + 30
    assert texts(change, ".reference bdi") == [" ".join(reference[first - 1 : last])]
    assert texts(change, ".edge.old text") == ["sun"]
    page.fill("#find", "w250")
    assert texts(page, ".status") == ["did not change"]
