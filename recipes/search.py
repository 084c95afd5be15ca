"""The search on test2016 with the demo model: BLEU, search errors, steps, time and memory.

Usage: python -m recipes.search MULTI30K
"""

import json
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import fstlm
from fstlm.lattice.paths import count_paths
from recipes.running import FSTLM, ROOT, Usage, run, table

WORK, MODEL = ROOT / "build" / "search", ROOT / "models" / "demo"
SEARCHES = ["--beam 0", "", "--beam 22"]
LISTS = ["--nbest 100 --method online", "--nbest 1000 --method online"]
SEARCH_ERROR = 0.01
MOST_PATHS_UNPRUNED = 5000


@dataclass(frozen=True)
class Outcome:
    texts: list[str]
    costs: list[float]
    report: dict[str, Any]
    usage: Usage


@cache
def rescore(data: Path, flags: str, *lattices: Path) -> Outcome:
    output, report = WORK / "answers.jsonl", WORK / "report.json"
    usage = run(
        *(FSTLM, "rescore", *(lattices or [data / "test2016.far.xz"]), *flags.split()),
        *("--symbols", data / "words.syms", "--model", MODEL, "--weights", MODEL / "weights.json"),
        *("--output-format", "jsonl", "-o", output, "--report", report),
    )
    answers = [json.loads(line) for line in output.read_text().splitlines()]
    texts, costs = [" ".join(a["words"]) for a in answers], [a["cost"] for a in answers]
    return Outcome(texts, costs, json.loads(report.read_text()), usage)


def compare_searches(data: Path) -> str:
    outcomes = {flags: rescore(data, flags) for flags in SEARCHES + LISTS}
    best = np.min([outcome.costs for outcome in outcomes.values()], axis=0)
    unit = outcomes[LISTS[-1]].report["seconds"]
    rows = [
        [
            f"`{flags}`" if flags else "default",
            f"{fstlm.evaluate(outcome.texts, data / 'test2016.ref.de').score:.2f}",
            f"{np.mean(outcome.costs > best + SEARCH_ERROR):.1%}",
            f"{outcome.report['lm_steps'] / len(best):.0f}",
            f"{outcome.report['seconds']:.1f}",
            f"{outcome.report['seconds'] / unit:.2f}",
            f"{outcome.report['lm_seconds'] / outcome.report['seconds']:.0%}",
            f"{outcome.usage.megabytes:.0f}",
        ]
        for flags, outcome in outcomes.items()
    ]
    heads = ["Settings", "BLEU", "Search errors", "LM steps a lattice", "Seconds"]
    return table([*heads, "Against 1000-best", "In the LM", "Peak MB"], rows)


def compare_methods(data: Path) -> str:
    lattices = fstlm.read_lattices(data / "test2016.far.xz")
    small = (
        each
        for each in lattices
        if count_paths(each.source, each.target, each.states)[-1] <= MOST_PATHS_UNPRUNED
    )
    fstlm.write_lattices(small, WORK / "small.far")
    reports = {
        "default": rescore(data, "--method both").report,
        "`--beam inf`": rescore(data, "--method both --beam inf", WORK / "small.far").report,
    }
    rows = []
    for settings, report in reports.items():
        fst, online = report["methods"]["fst"], report["methods"]["online"]
        seconds = online["seconds"], fst["seconds"], fst["compile_seconds"], fst["compose_seconds"]
        agreed = f"{report['agreed']} of {report['lattices']}"
        rows.append([settings, agreed, *(f"{each:.2f}" for each in seconds)])
    return table(
        ["Settings", "Equal costs", "Online s", "FST s", "Compiling s", "Composing s"], rows
    )


def compare_lengths(data: Path) -> str:
    outcomes = [rescore(data, ""), rescore(data, "", *[data / "test2016.far.xz"] * 3)]
    rows = [[len(outcome.costs), f"{outcome.usage.megabytes:.0f}"] for outcome in outcomes]
    return table(["Lattices", "Peak MB"], rows)


if __name__ == "__main__":
    for compare in (compare_searches, compare_methods, compare_lengths):
        print(compare(Path(sys.argv[1])), flush=True)
