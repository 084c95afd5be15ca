"""A program written against a release keeps working: nothing pinned is removed or changed.

Each JSON file here describes one release, and is never edited. The interface may only grow.
"""

import json
from pathlib import Path

import pytest

import fstlm
from tests.conftest import SAMPLE
from tests.released.interface import describe_api, describe_options

RELEASES = sorted(Path(__file__).parent.glob("*.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)


def same_defaults(default):
    """A dataclass shows a default of `{}` as `<factory>`."""
    return (default, "{}") if default == "<factory>" else (default,)


def breaks_in_signature(released, current):
    """List the ways in which a call that suited `released` could fail or change under `current`."""
    breaks = []
    by_name = {parameter["name"]: parameter for parameter in current}
    for position, old in enumerate(released):
        new = by_name.get(old["name"])
        if new is None:
            breaks.append(f"{old['name']} is gone")
        elif new["kind"] != old["kind"]:
            breaks.append(f"{old['name']} is passed in another way")
        elif "default" in old and new.get("default") not in same_defaults(old["default"]):
            breaks.append(f"{old['name']} has another default")
        elif old["kind"].startswith("POSITIONAL") and current.index(new) != position:
            breaks.append(f"{old['name']} has moved")
    released_names = {parameter["name"] for parameter in released}
    for new in current:
        is_required = "default" not in new and not new["kind"].startswith("VAR_")
        if is_required and new["name"] not in released_names:
            breaks.append(f"{new['name']} is new and required")
    return breaks


def breaks_in_options(released, current):
    """List the options that are gone, parsed differently, or newly required."""
    breaks = []
    for option, old in released.items():
        new = current.get(option)
        if new is None:
            breaks.append(f"{option} is gone")
        elif new["type"] != old["type"] or old["repeats"] > new["repeats"]:
            breaks.append(f"{option} takes other values")
        elif not old["required"] and (new["required"] or new["default"] != old["default"]):
            breaks.append(f"{option} has another default")
    commands = {option.split()[0] for option in released}
    for option, new in current.items():
        if new["required"] and option not in released and option.split()[0] in commands:
            breaks.append(f"{option} is new and required")
    return breaks


@each_release
def test_released_signatures_hold(release):
    current = describe_api()
    breaks = [
        f"{name}: {cause}"
        for name, parameters in json.loads(release.read_text())["api"].items()
        for cause in (
            breaks_in_signature(parameters, current[name]) if name in current else ["it is gone"]
        )
    ]
    assert breaks == []


@each_release
def test_released_options_hold(release):
    assert breaks_in_options(json.loads(release.read_text())["options"], describe_options()) == []


def test_released_attributes_hold(sample, trigram):
    rescorer = fstlm.Rescorer(trigram)
    (result,) = rescorer.rescore(sample[:1])
    evaluation = fstlm.evaluate([each.best().text for each in sample], SAMPLE / "sample.ref.de")
    scorer = fstlm.load_scorer(trigram)
    attributes = [
        (sample[0], "key error"),
        (sample[0].posteriors()[0], "source target word probability times"),
        (result, "key text best hypotheses error"),
        (result.best, "words text cost scores times confidences"),
        (scorer, "encoding state_bytes backward unknown reads"),
        (scorer.encoding, "kind units fingerprint"),
        (rescorer, "names weights report"),
        (rescorer.report, "summary"),
        (evaluation, "score p"),
    ]
    missing = [
        f"{type(owner).__name__}.{name}"
        for owner, names in attributes
        for name in names.split()
        if not hasattr(owner, name)
    ]
    assert missing == []
    assert issubclass(fstlm.InputError, Exception)


def test_a_changed_signature_is_caught():
    released = describe_api()["evaluate"]
    hypotheses, references, metric, *keywords = released
    extra = {"name": "extra", "kind": "KEYWORD_ONLY"}
    for changed in (
        [hypotheses, references, *keywords],
        [references, hypotheses, metric, *keywords],
        [hypotheses, references, metric | {"default": "'wer'"}, *keywords],
        [hypotheses, references, metric | {"kind": "KEYWORD_ONLY"}, *keywords],
        [*released, extra],
    ):
        assert breaks_in_signature(released, changed)
    assert not breaks_in_signature(released, [*released, extra | {"default": "None"}])


def test_a_changed_option_is_caught():
    released = describe_options()
    beam = released["rescore --beam"]
    for changed in (
        {option: each for option, each in released.items() if option != "rescore --beam"},
        released | {"rescore --beam": beam | {"default": "3.0"}},
        released | {"rescore --beam": beam | {"type": "int"}},
        released | {"rescore --extra": beam | {"required": True}},
    ):
        assert breaks_in_options(released, changed)
    assert not breaks_in_options(released, released | {"rescore --extra": beam})
