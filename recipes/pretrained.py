"""Pretrained Transformers on lattices, against scoring 100-best lists in padded batches.

Usage: python -m recipes.pretrained DATA [--quick], with AN4 in a folder `an4` beside DATA
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import fstlm
from fstlm.encoding.running_text import is_upper_case, running_text
from fstlm.files import read_lines
from fstlm.formats.references import Sentences
from recipes.running import FSTLM, Outcome, Split, Study, read_rescoring, run, table, write_lines
from recipes.speech import TASKS

MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M")
QUICK_MODELS = ("distilbert/distilgpt2",)
TRANSLATION_LATTICES = 100
NBEST = 100
TUNING_NBEST = 20
BATCH_SIZE = 25  # hypotheses of similar length; faster on a CPU than a whole list at once
IGNORED_TARGET = -100  # the padding that PyTorch's cross-entropy leaves out
WORD_PENALTIES = range(0, 100, 5)

# The two searches that are compared.
BASELINE = "100-best, padded"
LATTICE = "lattice"


class Fold(NamedTuple):
    """A set to tune on and a set to test on."""

    name: str
    dev: Split
    test: Split
    metric: str
    start_weight: float  # the model's weight before tuning


def _write_split(path: Path, lattices: Sequence[fstlm.Lattice], references: Sequence[str]) -> Split:
    fstlm.write_lattices(lattices, path.with_suffix(".far"))
    return Split(path.with_suffix(".far"), write_lines(path.with_suffix(".ref"), references))


def translation_folds(study: Study) -> Iterator[Fold]:
    """Yield one fold, of the first lattices of the development and test sets."""

    def shorten(name: str, split: Split) -> Split:
        lattices = study.read(split)[:TRANSLATION_LATTICES]
        references = list(read_lines(split.references))[:TRANSLATION_LATTICES]
        return _write_split(study.path(name), lattices, references)

    yield Fold("translation", shorten("dev", study.dev), shorten("test", study.test), "bleu", 0.2)


def speech_folds(study: Study) -> Iterator[Fold]:
    """Yield two folds of AN4, in which each half of the speakers tunes for the other.

    The lattices have no LM scores, so they get the word penalty that makes the best n-best lists.
    """
    task = TASKS["an4"]
    folder = study.symbols.parents[1] / "an4"
    lattices = list(fstlm.read_lattices(folder / task.lattices))
    keys = [lattice.key for lattice in lattices]
    transcripts = Sentences.read(folder / task.references, None)
    references = transcripts.match_to(keys, len(keys), "lattices")
    halves = task.halves(keys)
    if study.quick:
        halves = [half[:2] for half in halves]

    def write_half(name: str, half: Sequence[int], penalty: float) -> Split:
        weighted = [lattices[index].with_weights({"words": penalty}) for index in half]
        return _write_split(study.path(name), weighted, [references[index] for index in half])

    def first_pass_wer(half: Sequence[int], penalty: float) -> float:
        weights = {"words": penalty}
        texts = [best.text for index in half for best in lattices[index].nbest(1, weights)]
        path = write_lines(study.path("references"), [references[index] for index in half])
        return fstlm.evaluate(texts, path, "wer").score

    for number, (dev, test) in enumerate((halves, halves[::-1])):
        penalty = min(WORD_PENALTIES, key=partial(first_pass_wer, dev))
        dev_split = write_half(f"dev {number}", dev, penalty)
        test_split = write_half(f"test {number}", test, penalty)
        yield Fold(f"speech {number}", dev_split, test_split, "wer", 4.0)


def tune(model: str, fold: Fold) -> dict[str, float]:
    """Tune on n-best lists, so that the weights suit the baseline no worse than the search."""
    rescorer = fstlm.Rescorer(f"hf:{model}", {"nlm": fold.start_weight}, nbest=TUNING_NBEST)
    dev = fstlm.read_lattices(fold.dev.lattices)
    return fstlm.tune(dev, fold.dev.references, rescorer, fold.metric)


def rescore_lattices(model: str, fold: Fold, weights: dict[str, float], stem: Path) -> Outcome:
    """Run `fstlm rescore` on the test set. The names of its output files start with `stem`."""
    output = Path(f"{stem}.jsonl")
    report = Path(f"{stem}.report")
    usage = run(
        *(FSTLM, "rescore", fold.test.lattices, "--model", f"hf:{model}"),
        *("--lm-weight", weights["nlm"], "--word-penalty", weights["words"]),
        *("--output-format", "jsonl", "-o", output, "--report", report),
    )
    return read_rescoring(output, report) | {"megabytes": usage.megabytes}


def rescore_nbest(model: str, fold: Fold, weights: dict[str, float], size: int) -> Outcome:
    """Rescore the test set's n-best lists in the usual way, with Transformers alone."""
    tokeniser = AutoTokenizer.from_pretrained(model)
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).requires_grad_(False)

    def tokenise(words: Sequence[str]) -> list[int]:
        text = running_text(words)
        if is_upper_case(words):
            text = text.lower()
        tokens = tokeniser.encode(text, add_special_tokens=False)
        return [tokeniser.bos_token_id, *tokens, tokeniser.eos_token_id]

    def batch_costs(rows: Sequence[list[int]]) -> list[float]:
        tensors = [torch.tensor(row) for row in rows]
        batch = torch.nn.utils.rnn.pad_sequence(tensors, True, IGNORED_TARGET)
        logits = network(batch[:, :-1].clamp(min=0), use_cache=False).logits.flatten(0, 1)
        costs = torch.nn.functional.cross_entropy(logits, batch[:, 1:].flatten(), reduction="none")
        return costs.view(len(rows), -1).sum(1).tolist()

    texts = []
    costs = []
    steps = 0
    started = time.perf_counter()
    for lattice in fstlm.read_lattices(fold.test.lattices):
        nbest = [(tokenise(hypothesis.words), hypothesis) for hypothesis in lattice.nbest(size)]
        nbest.sort(key=lambda entry: len(entry[0]))
        rows = [row for row, _ in nbest]
        lm_costs = []
        for first in range(0, len(rows), BATCH_SIZE):
            lm_costs += batch_costs(rows[first : first + BATCH_SIZE])
        rescored = []
        for (_, hypothesis), lm_cost in zip(nbest, lm_costs, strict=True):
            penalty = weights["words"] * len(hypothesis.words)
            rescored.append((hypothesis.cost + weights["nlm"] * lm_cost + penalty, hypothesis.text))
        cost, text = min(rescored)
        costs.append(cost)
        texts.append(text)
        steps += sum(len(row) - 1 for row in rows)
    seconds = time.perf_counter() - started
    return {"costs": costs, "texts": texts, "lm_steps": steps, "seconds": seconds}


def compare(study: Study, title: str, folds: Sequence[Fold], model: str) -> Iterator[list[str]]:
    """Yield a table row for each of the two searches, over all the folds."""
    model_name = model.rpartition("/")[2]
    outcomes: dict[str, list[Outcome]] = {BASELINE: [], LATTICE: []}
    for fold in folds:
        name = f"{fold.name} {model_name}"
        weights = study.stage(f"tune {name}", partial(tune, model, fold))
        searches = {
            BASELINE: partial(rescore_nbest, model, fold, weights, 5 if study.quick else NBEST),
            LATTICE: partial(rescore_lattices, model, fold, weights, study.path(name)),
        }
        for search, compute in searches.items():
            outcomes[search].append(study.stage(f"{name} {search}", compute))

    metric = folds[0].metric
    lines = [line for fold in folds for line in read_lines(fold.test.references)]
    references = write_lines(study.path("references"), lines)
    lattices = fstlm.read_lattices([fold.test.lattices for fold in folds])
    paths = [lattice.best() for lattice in lattices]
    before = fstlm.evaluate([path.text for path in paths if path], references, metric).score
    baseline_seconds = sum(outcome["seconds"] for outcome in outcomes[BASELINE])
    for search, by_fold in outcomes.items():
        texts = [text for outcome in by_fold for text in outcome["texts"]]
        costs = [cost for outcome in by_fold for cost in outcome["costs"]]
        seconds = sum(outcome["seconds"] for outcome in by_fold)
        steps = sum(outcome["lm_steps"] for outcome in by_fold)
        after = fstlm.evaluate(texts, references, metric).score
        memory = ""
        if search == LATTICE:
            memory = f"{max(outcome['megabytes'] for outcome in by_fold):.0f}"
        yield [
            title,
            model_name,
            search,
            f"{np.mean(costs):.2f}",
            f"{steps / len(costs):.0f}",
            f"{seconds / baseline_seconds:.2f}",
            memory,
            f"{metric.upper()} {before:.2f} → {after:.2f}",
        ]


def main(study: Study) -> str:
    """Run the recipe, write pretrained.md and return its text."""
    sets = {"AN4": list(speech_folds(study)), "Translations": list(translation_folds(study))}
    rows: list[list[str]] = []
    for title, folds in sets.items():
        for model in QUICK_MODELS if study.quick else MODELS:
            rows += compare(study, title, folds, model)
    headers = ["Lattices", "Model", "Search", "Mean cost", "Tokens a lattice", "Time", "Peak MB"]
    text = table([*headers, "First pass → rescored"], rows)
    return write_lines(study.work / "pretrained.md", [text]).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("pretrained")))
