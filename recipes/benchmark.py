"""Search errors against time, for this search, Kaldi's, n-best rescoring and the thesis's decoder.

Usage: python -m recipes.benchmark DATA [--model MODEL] [--quick]
"""

import json
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fstlm
from fstlm.formats.weights import read_weights
from fstlm.lattice.arrays import Floats
from fstlm.lattice.paths import count_paths
from fstlm.search.defaults import BEAM
from recipes import kaldi
from recipes.plots import plot
from recipes.running import FSTLM, SEARCH_ERROR, Study, run, saved, table

Outcome = dict[str, Any]
Job = Callable[[int], Outcome]  # of the core to run on

MAX_PATHS_UNPRUNED = 1000
BEAMS, WIDE = (1, 3, BEAM, 9), 13
LISTS, WIDTHS = (100, 1000), (12, 40)
KALDI = ((3, 6), (4, 8), (8, 8), (8, 12))  # n-gram order and beam; the first is its default
DEFAULT = "fstlm", f"{BEAM:g}"


def rescore(
    study: Study, name: str, flags: str, lattices: Sequence[Path], core: int | None = None
) -> Outcome:
    output, report = study.path(name, ".jsonl"), study.path(name, ".report")
    usage = run(
        *(FSTLM, "rescore", *lattices, *flags.split(), "--symbols", study.symbols),
        *("--model", study.model, "--weights", study.model / "weights.json"),
        *("--output-format", "jsonl", "-o", output, "--report", report),
        core=core,
    )
    answers = [json.loads(line) for line in output.read_text().splitlines()]
    return json.loads(report.read_text()) | {
        "texts": [" ".join(answer["words"]) for answer in answers],
        "costs": [answer["cost"] for answer in answers],
        "usage": usage._asdict(),
    }


def start_up(study: Study) -> Outcome:
    """The median seconds of several runs on a lattice of one arc."""
    tiny, runs = saved(study.work / "tiny.txt", ["0 1 a", "1"]), range(1 if study.quick else 5)
    flags = {"rescore": ("--model", study.model), "best": ()}
    return {
        name: np.median([run(FSTLM, name, tiny, *more, "-o", os.devnull).seconds for _ in runs])
        for name, more in flags.items()
    }


def one_core_outcomes(study: Study) -> dict[tuple[str, str], Outcome]:
    """Each method at each setting. Two run at a time, each held to a core of its own."""

    def ours(flags: str, core: int) -> Outcome:
        return rescore(study, f"one core {flags}", flags, [study.test.lattices], core)

    def apart(arguments: Sequence[object], core: int) -> Outcome:
        out = study.path(f"core {core}", ".out")
        run(sys.executable, "-m", "recipes.one_core", out, study.model, *arguments, core=core)
        return json.loads(out.read_text())

    files = study.test.lattices, study.symbols
    jobs: dict[tuple[str, str], Job] = {}
    for n in reversed(LISTS):  # the longest job first, and by the faster of the two ways in
        jobs["n-best", str(n)] = partial(ours, f"--nbest {n} --method online")
    model = fstlm.Model.load(study.model)
    if kaldi.can_run(model):
        peer = kaldi.Kaldi(study, model, read_weights(study.model / "weights.json"))
        study.stage("prepare Kaldi", peer.prepare)
        jobs |= {("Kaldi", f"{o}, {b}"): partial(peer.rescore, o, b) for o, b in KALDI}
    else:
        print(f"Kaldi is left out: it needs {kaldi.RESCORER}, and one tied layer", file=sys.stderr)
    jobs |= {("thesis", str(w)): partial(apart, ["thesis", w, *files]) for w in WIDTHS}
    jobs |= {("fstlm", f"{beam:g}"): partial(ours, f"--beam {beam}") for beam in BEAMS}
    jobs["products", ""] = partial(apart, ["products", 0.05 if study.quick else 1.5])

    free = _cores()[:2]

    def on_a_free_core(name: tuple[str, str]) -> Outcome:
        core = free.pop()
        try:
            return study.stage(" ".join(name), partial(jobs[name], core))
        finally:
            free.append(core)

    with ThreadPoolExecutor(len(free)) as pool:
        return dict(zip(jobs, pool.map(on_a_free_core, jobs), strict=True))


def _cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def curve(study: Study, outcomes: dict[tuple[str, str], Outcome], best: Floats) -> str:
    rows, curves = [], dict[str, list[tuple[float, float, str]]]()
    order = sorted(outcomes, key=lambda name: (name[0].lower(), outcomes[name]["cpu_seconds"]))
    for (method, setting), outcome in ((name, outcomes[name]) for name in order):
        errors = 100 * float(np.mean(outcome["costs"] > best + SEARCH_ERROR))
        milliseconds = 1000 * outcome["cpu_seconds"] / len(best)
        curves.setdefault(method, []).append((milliseconds, errors, setting))
        texts, steps = outcome.get("texts"), outcome.get("lm_steps")
        bleu = f"{fstlm.evaluate(texts, study.test.references).score:.2f}" if texts else ""
        against = outcome["cpu_seconds"] / outcomes[DEFAULT]["cpu_seconds"]
        figures = f"{errors:.1f}%", f"{milliseconds:.0f}", f"{against:.2f}"
        rows.append([method, setting, *figures, f"{steps / len(best):.0f}" if steps else "", bleu])
    plot(
        study.work / "benchmark.png", curves, "CPU milliseconds a lattice", "Search errors, %", "x"
    )
    heads = ["Method", "Setting", "Search errors", "CPU ms a lattice", "Against the default"]
    return table([*heads, "LM steps a lattice", "BLEU"], rows)


def two_ways_in(study: Study) -> str:
    def unpruned() -> Outcome:
        lattices = fstlm.read_lattices(study.test.lattices)
        paths = (
            (each, count_paths(each.source, each.target, each.states)[-1]) for each in lattices
        )
        fstlm.write_lattices((each for each, n in paths if n <= MAX_PATHS_UNPRUNED), small)
        return rescore(study, "unpruned", "--method both --beam inf", [small])

    small, rows = study.work / "small.far", []
    default = partial(rescore, study, "both", "--method both", [study.test.lattices])
    stages: dict[str, Callable[[], Outcome]] = {"default": default, "inf": unpruned}
    for name, compute in stages.items():
        report = study.stage(f"both {name}", compute)
        fst, online = report["methods"]["fst"], report["methods"]["online"]
        seconds = online["seconds"], fst["seconds"], fst["compile_seconds"], fst["compose_seconds"]
        rows.append(
            [name, f"{report['agreed']} of {report['lattices']}", *(f"{s:.1f}" for s in seconds)]
        )
    return table(["Beam", "Equal costs", "Online s", "FST s", "Compiling s", "Composing s"], rows)


def main(study: Study) -> str:
    def on_all_cores(name: str, flags: str, times: int = 1) -> Outcome:
        return study.stage(
            name, partial(rescore, study, name, flags, [study.test.lattices] * times)
        )

    start = study.stage("start-up", partial(start_up, study))
    outcomes = one_core_outcomes(study)
    step, one = outcomes.pop(("products", ""))["step_seconds"], outcomes[DEFAULT]
    once, thrice = on_all_cores("once", ""), on_all_cores("thrice", "", 3)
    wide = on_all_cores("wide", f"--beam {WIDE}")
    best = np.min([outcome["costs"] for outcome in (*outcomes.values(), wide)], axis=0)
    products = one["lm_steps"] * step
    megabytes = (f"{outcome['usage']['megabytes']:.0f} MB" for outcome in (once, thrice))
    figures = {
        "Share of the time inside the LM, on one core": f"{one['lm_seconds'] / one['seconds']:.0%}",
        "Whole run against the bare matrix products": f"{one['cpu_seconds'] / products:.2f}",
        f"Speed on {len(_cores())} cores against one": f"{one['seconds'] / once['seconds']:.2f}",
        "Peak memory; for three times the lattices": "; ".join(megabytes),
        "Start-up of `rescore`; of `best`": f"{start['rescore']:.1f} s; {start['best']:.2f} s",
    }
    tables = curve(study, outcomes, best), table(["At the default", ""], figures.items())
    return saved(study.work / "benchmark.md", [*tables, two_ways_in(study)]).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("benchmark")))
