"""Results as text. Every lattice gets its place, whether or not it has a hypothesis."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from fstlm.errors import InputError
from fstlm.files import PathLike, writing
from fstlm.formats.numbering import as_token
from fstlm.lattice.graph import WORDS
from fstlm.lattice.hypothesis import Hypothesis, Result


def write_results(results: Iterable[Result], path: PathLike, format: str, first: int = 0) -> None:
    """`first` is the number that an n-best list gives the first."""
    if format not in FORMATS:
        raise InputError(f"no output format is called {format!r}; choose from {', '.join(FORMATS)}")
    with writing(path) as file:
        for number, result in enumerate(results, first):
            file.write(FORMATS[format](result, number).encode())


def _one_line(text: str) -> str:
    """A symbol in a binary table can hold a line break."""
    return text.replace("\n", " ").replace("\r", " ")


def _text(result: Result, _: int) -> str:
    return _one_line(result.text) + "\n"


def _jsonl(result: Result, _: int) -> str:
    entry = {"key": result.key, **_fields(result.best)}
    if len(result.hypotheses) > 1:
        entry["hypotheses"] = [_fields(hypothesis) for hypothesis in result.hypotheses]
    if result.error:
        entry["error"] = result.error
    line = json.dumps(entry, ensure_ascii=False)
    return line.translate({c: f"\\u{c:04x}" for c in (0x85, 0x2028, 0x2029)}) + "\n"


def _fields(hypothesis: Hypothesis | None) -> dict[str, Any]:
    if hypothesis is None:
        return {"words": [], "cost": None, "scores": {}}
    fields = {"words": hypothesis.words, "cost": hypothesis.cost, "scores": hypothesis.scores}
    optional = {"times": hypothesis.times, "confidences": hypothesis.confidences}
    return fields | {name: value for name, value in optional.items() if value is not None}


def nbest_lines(result: Result, number: int) -> str:
    """Sentences count from 0, and higher is better, so every score is negated."""
    lines = []
    for hypothesis in result.hypotheses:
        text = _one_line(hypothesis.text).replace("|||", "&#124;" * 3)
        scores = " ".join(f"{name}= {0 - score:.9g}" for name, score in hypothesis.scores.items())
        lines.append(f"{number} ||| {text} ||| {scores} ||| {0 - hypothesis.cost:.9g}\n")
    return "".join(lines) or f"{number} |||  ||| {WORDS}= 0 ||| -inf\n"


def _kaldi(result: Result, _: int) -> str:
    return " ".join([as_token(result.key), *result.text.split()]) + "\n"


def _trn(result: Result, _: int) -> str:
    return " ".join([*result.text.split(), f"({as_token(result.key)})"]) + "\n"


def _ctm(result: Result, _: int) -> str:
    """A line a word, on channel 1, with times from the start of its lattice, and any confidence."""
    if not (result.best and result.best.words):
        return ""
    if result.best.times is None:
        raise InputError(f"lattice {result.key}: has no times, so it cannot be written as CTM")
    best = result.best
    tails = [f" {share:.3f}" for share in best.confidences or ()] or [""] * len(best.words)
    return "".join(
        f"{as_token(result.key)} 1 {start:.2f} {end - start:.2f} {as_token(word)}{tail}\n"
        for word, (start, end), tail in zip(best.words, result.best.times, tails, strict=True)
    )


FORMATS: dict[str, Callable[[Result, int], str]] = {
    "text": _text,
    "jsonl": _jsonl,
    "nbest": nbest_lines,
    "kaldi": _kaldi,
    "trn": _trn,
    "ctm": _ctm,
}
