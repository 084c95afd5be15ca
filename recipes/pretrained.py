"""Pretrained Transformers on lattices, against scoring the 100 best strings as padded batches.

Usage: python -m recipes.pretrained DATA [--quick], with AN4 in a folder `an4` beside DATA
"""

import json
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import fstlm
from fstlm.encoding.running_text import is_upper_case, running_text
from fstlm.files import read_lines
from fstlm.formats.references import Sentences
from recipes.running import FSTLM, Split, Study, run, saved, table
from recipes.speech import TASKS

Outcome = dict[str, Any]

MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M")
QUICK_MODELS = ("distilbert/distilgpt2",)
TRANSLATIONS, STRINGS, STRINGS_FOR_TUNING = 100, 100, 20
BATCH = 25  # of strings of like length, which is faster here than a whole list at once
PENALTIES = range(0, 100, 5)


class Fold(NamedTuple):
    name: str
    dev: Split
    test: Split
    metric: str
    start: float  # the model's weight, before tuning


def _stored(path: Path, lattices: Sequence[fstlm.Lattice], references: Sequence[str]) -> Split:
    fstlm.write_lattices(lattices, path.with_suffix(".far"))
    return Split(path.with_suffix(".far"), saved(path.with_suffix(".ref"), references))


def translation_folds(study: Study) -> Iterator[Fold]:
    dev, test = (
        _stored(
            study.path(name),
            study.read(split)[:TRANSLATIONS],
            list(read_lines(split.references))[:TRANSLATIONS],
        )
        for name, split in {"dev": study.dev, "test": study.test}.items()
    )
    yield Fold("translation", dev, test, "bleu", 0.2)


def speech_folds(study: Study) -> Iterator[Fold]:
    """Each half of the speakers tunes for the other.

    The lattices have no LM, so they get the word penalty that makes the best n-best lists.
    """
    task, folder = TASKS["an4"], study.symbols.parents[1] / "an4"
    lattices = list(fstlm.read_lattices(folder / task.lattices))
    keys = [lattice.key for lattice in lattices]
    meant = Sentences.read(folder / task.references, None).match_to(keys, len(keys), "lattices")
    halves = [[n for n, h in enumerate(task.half(keys)) if h == side] for side in (0, 1)]
    halves = [half[:2] if study.quick else half for half in halves]

    def stored(name: str, half: Sequence[int], penalty: float) -> Split:
        weighed = [lattices[n].with_weights({"words": penalty}) for n in half]
        return _stored(study.path(name), weighed, [meant[n] for n in half])

    def first_pass_wer(half: Sequence[int], penalty: float) -> float:
        texts = [h.text for n in half for h in lattices[n].nbest(1, {"words": penalty})]
        return fstlm.evaluate(
            texts, saved(study.path("meant"), (meant[n] for n in half)), "wer"
        ).score

    for side, (dev, test) in enumerate((halves, halves[::-1])):
        penalty = min(PENALTIES, key=partial(first_pass_wer, dev))
        splits = stored(f"dev {side}", dev, penalty), stored(f"test {side}", test, penalty)
        yield Fold(f"speech {side}", *splits, "wer", 4.0)


def tuned(model: str, fold: Fold) -> dict[str, float]:
    """On n-best lists, so the weights suit the baseline at least as well as the search."""
    rescorer = fstlm.Rescorer(f"hf:{model}", {"nlm": fold.start}, nbest=STRINGS_FOR_TUNING)
    dev = fstlm.read_lattices(fold.dev.lattices)
    return fstlm.tune(dev, fold.dev.references, rescorer, fold.metric)


def searched(model: str, fold: Fold, weights: dict[str, float], stem: Path) -> Outcome:
    output, report = (stem.with_name(f"{stem.name}.{kind}") for kind in ("jsonl", "report"))
    usage = run(
        *(FSTLM, "rescore", fold.test.lattices, "--model", f"hf:{model}"),
        *("--lm-weight", weights["nlm"], "--word-penalty", weights["words"]),
        *("--output-format", "jsonl", "-o", output, "--report", report),
    )
    answers = list(map(json.loads, read_lines(output)))
    return json.loads(report.read_text()) | {
        "texts": [" ".join(answer["words"]) for answer in answers],
        "costs": [answer["cost"] for answer in answers],
        "megabytes": usage.megabytes,
    }


def padded(model: str, fold: Fold, weights: dict[str, float], strings: int) -> Outcome:
    """The usual practice, with the Transformers library alone."""
    tokens = AutoTokenizer.from_pretrained(model)
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).requires_grad_(False)

    def lm_costs(rows: Sequence[list[int]]) -> list[float]:
        batch = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, -100)
        logits = network(batch[:, :-1].clamp(min=0), use_cache=False).logits.flatten(0, 1)
        costs = torch.nn.functional.cross_entropy(logits, batch[:, 1:].flatten(), reduction="none")
        return costs.view(len(rows), -1).sum(1).tolist()

    def row(words: Sequence[str]) -> list[int]:
        text = running_text(words).lower() if is_upper_case(words) else running_text(words)
        inner = tokens.encode(text, add_special_tokens=False)
        return [tokens.bos_token_id, *inner, tokens.eos_token_id]

    began, winners, steps = time.perf_counter(), [], 0
    for lattice in fstlm.read_lattices(fold.test.lattices):
        listed = sorted(
            ((row(h.words), h) for h in lattice.nbest(strings)), key=lambda p: len(p[0])
        )
        rows = [each for each, _ in listed]
        costs = chain.from_iterable(
            lm_costs(rows[n : n + BATCH]) for n in range(0, strings, BATCH) if rows[n:]
        )
        winners.append(
            min(
                (h.cost + weights["nlm"] * cost + weights["words"] * len(h.words), h.text)
                for (_, h), cost in zip(listed, costs, strict=True)
            )
        )
        steps += sum(len(each) - 1 for each in rows)
    totals, texts = zip(*winners, strict=True)
    return {
        "costs": totals,
        "texts": texts,
        "lm_steps": steps,
        "seconds": time.perf_counter() - began,
    }


def compare(study: Study, title: str, folds: Sequence[Fold], model: str) -> Iterator[list[str]]:
    outcomes: dict[str, list[Outcome]] = {"100-best, padded": [], "lattice": []}
    for fold in folds:
        name = f"{fold.name} {model.rpartition('/')[2]}"
        weights = study.stage(f"tune {name}", partial(tuned, model, fold))
        ways = (
            partial(padded, model, fold, weights, 5 if study.quick else STRINGS),
            partial(searched, model, fold, weights, study.path(name)),
        )
        for (way, done), compute in zip(outcomes.items(), ways, strict=True):
            done.append(study.stage(f"{name} {way}", compute))

    lines = [line for fold in folds for line in read_lines(fold.test.references)]
    references, metric = saved(study.path("meant"), lines), folds[0].metric
    lattices = fstlm.read_lattices([fold.test.lattices for fold in folds])
    first = [best.text for lattice in lattices if (best := lattice.best())]
    before = fstlm.evaluate(first, references, metric).score
    usual = sum(each["seconds"] for each in outcomes["100-best, padded"])
    for way, done in outcomes.items():
        texts, costs = ([x for each in done for x in each[key]] for key in ("texts", "costs"))
        seconds, steps = (sum(each[key] for each in done) for key in ("seconds", "lm_steps"))
        after = fstlm.evaluate(texts, references, metric).score
        yield [
            *(title, model.rpartition("/")[2], way, f"{np.mean(costs):.2f}"),
            *(f"{steps / len(costs):.0f}", f"{seconds / usual:.2f}"),
            f"{max(each['megabytes'] for each in done):.0f}" if way == "lattice" else "",
            f"{metric.upper()} {before:.2f} → {after:.2f}",
        ]


def main(study: Study) -> str:
    sets = {"AN4": list(speech_folds(study)), "Translations": list(translation_folds(study))}
    pairs = product(sets.items(), QUICK_MODELS if study.quick else MODELS)
    rows = [row for (title, folds), model in pairs for row in compare(study, title, folds, model)]
    heads = ["Lattices", "Model", "Search", "Mean cost", "Tokens a lattice", "Time", "Peak MB"]
    return saved(
        study.work / "pretrained.md", [table([*heads, "First pass → rescored"], rows)]
    ).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("pretrained")))
