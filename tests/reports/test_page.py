"""A run's page, in headless Chromium."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import sacrebleu
from playwright.sync_api import sync_playwright

import fstlm
from tests.conftest import DEMO, SAMPLE
from tests.oracles import Graph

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
        cells = " ".join(texts(change.locator("table").nth(side), "td")).split()
        assert cells == " ".join(line.split("|")[side] for line in explained.splitlines()).split()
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
    old, new = texts(opened(page, 0), "tr:nth-child(3) td:last-child")
    assert float(texts(page, ".gain")[0]) == pytest.approx(float(old) - float(new), abs=0.02)
    assert float(old) > float(new) and "--references" in texts(page, "#metric")[0]
