"""Search errors against time, for fstlm, Kaldi, n-best rescoring and the thesis's decoder.

Usage: python -m recipes.benchmark DATA [--model MODEL] [--quick]
"""

import json
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import fstlm
from fstlm.formats.weights import read_weights
from fstlm.lattice.arrays import Floats
from fstlm.lattice.paths import count_paths
from fstlm.search.defaults import BEAM
from recipes import kaldi
from recipes.plots import Point, plot
from recipes.running import (
    FSTLM,
    SEARCH_ERROR_MARGIN,
    Outcome,
    Study,
    read_rescoring,
    run,
    table,
    write_lines,
)

JobName = tuple[str, str]  # a method and its setting
Job = Callable[[int], Outcome]  # takes the core to run on

MAX_PATHS_UNPRUNED = 1000
BEAMS = (1, 3, BEAM, 9)
WIDE_BEAM = 13  # helps to find the best costs, against which search errors are counted
NBEST_SIZES = (100, 1000)
THESIS_WIDTHS = (12, 40)
KALDI_SETTINGS = ((3, 6), (4, 8), (8, 8), (8, 12))  # n-gram order and beam; its default is first
DEFAULT_JOB = "fstlm", f"{BEAM:g}"
PRODUCTS_JOB = "products", ""


def rescore(
    study: Study, name: str, flags: str, lattices: Sequence[Path], core: int | None = None
) -> Outcome:
    """Run `fstlm rescore` as a program. Return its report, its 1-best output and its usage."""
    output = study.path(name, ".jsonl")
    report = study.path(name, ".report")
    usage = run(
        *(FSTLM, "rescore", *lattices, *flags.split(), "--symbols", study.symbols),
        *("--model", study.model, "--weights", study.model / "weights.json"),
        *("--output-format", "jsonl", "-o", output, "--report", report),
        core=core,
    )
    return read_rescoring(output, report) | {"usage": usage._asdict()}


def start_up_seconds(study: Study) -> Outcome:
    """Return the median time that `rescore` and `best` take on a lattice of one arc."""
    lattice = write_lines(study.work / "tiny.txt", ["0 1 a", "1"])
    repeats = 1 if study.quick else 5

    def median_seconds(command: str, *flags: object) -> float:
        usages = [run(FSTLM, command, lattice, *flags, "-o", os.devnull) for _ in range(repeats)]
        return float(np.median([usage.seconds for usage in usages]))

    return {
        "rescore": median_seconds("rescore", "--model", study.model),
        "best": median_seconds("best"),
    }


def one_core_jobs(study: Study) -> dict[JobName, Job]:
    """Return a job for each method at each of its settings, with the longest job first."""

    def run_fstlm(flags: str, core: int) -> Outcome:
        return rescore(study, f"one core {flags}", flags, [study.test.lattices], core)

    def run_baseline(arguments: Sequence[object], core: int) -> Outcome:
        output = study.path(f"core {core}", ".out")
        run(sys.executable, "-m", "recipes.one_core", output, study.model, *arguments, core=core)
        return json.loads(output.read_text())

    jobs: dict[JobName, Job] = {}
    for size in reversed(NBEST_SIZES):  # online is the faster method for n-best lists
        jobs["n-best", str(size)] = partial(run_fstlm, f"--nbest {size} --method online")
    jobs |= kaldi_jobs(study)
    for width in THESIS_WIDTHS:
        arguments = ["thesis", width, study.test.lattices, study.symbols]
        jobs["thesis", str(width)] = partial(run_baseline, arguments)
    for beam in BEAMS:
        jobs["fstlm", f"{beam:g}"] = partial(run_fstlm, f"--beam {beam}")
    jobs[PRODUCTS_JOB] = partial(run_baseline, ["products", 0.05 if study.quick else 1.5])
    return jobs


def kaldi_jobs(study: Study) -> dict[JobName, Job]:
    """Export the model to Kaldi and return its jobs, or none if Kaldi cannot run the model."""
    model = fstlm.Model.load(study.model)
    if not kaldi.can_run(model):
        print(f"Kaldi is left out: it needs {kaldi.RESCORER}, and one tied layer", file=sys.stderr)
        return {}
    rescorer = kaldi.Kaldi(study, model, read_weights(study.model / "weights.json"))
    study.stage("prepare Kaldi", rescorer.prepare)
    return {
        ("Kaldi", f"{order}, {beam}"): partial(rescorer.rescore, order, beam)
        for order, beam in KALDI_SETTINGS
    }


def run_pinned(study: Study, jobs: dict[JobName, Job]) -> dict[JobName, Outcome]:
    """Run the jobs two at a time, each pinned to a core of its own."""
    free_cores = _cores()[:2]

    def run_on_a_free_core(name: JobName) -> Outcome:
        core = free_cores.pop()
        try:
            return study.stage(" ".join(name), partial(jobs[name], core))
        finally:
            free_cores.append(core)

    with ThreadPoolExecutor(len(free_cores)) as pool:
        return dict(zip(jobs, pool.map(run_on_a_free_core, jobs), strict=True))


def _cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def search_error_table(study: Study, outcomes: dict[JobName, Outcome], best_costs: Floats) -> str:
    """Tabulate each job's search errors and CPU time, and plot them in benchmark.png."""
    rows = []
    curves: dict[str, list[Point]] = {}
    lattices = len(best_costs)
    names = sorted(outcomes, key=lambda name: (name[0].lower(), outcomes[name]["cpu_seconds"]))
    for method, setting in names:
        outcome = outcomes[method, setting]
        errors = 100 * float(np.mean(outcome["costs"] > best_costs + SEARCH_ERROR_MARGIN))
        milliseconds = 1000 * outcome["cpu_seconds"] / lattices
        relative_time = outcome["cpu_seconds"] / outcomes[DEFAULT_JOB]["cpu_seconds"]
        curves.setdefault(method, []).append((milliseconds, errors, setting))

        steps = bleu = ""  # Kaldi gives neither
        if outcome.get("lm_steps"):
            steps = f"{outcome['lm_steps'] / lattices:.0f}"
        if outcome.get("texts"):
            bleu = f"{fstlm.evaluate(outcome['texts'], study.test.references).score:.2f}"
        figures = f"{errors:.1f}%", f"{milliseconds:.0f}", f"{relative_time:.2f}"
        rows.append([method, setting, *figures, steps, bleu])
    path = study.work / "benchmark.png"
    plot(path, curves, "CPU milliseconds a lattice", "Search errors, %", log_axes="x")
    headers = ["Method", "Setting", "Search errors", "CPU ms a lattice", "Against the default"]
    return table([*headers, "LM steps a lattice", "BLEU"], rows)


def fst_and_online_table(study: Study) -> str:
    """Compare the FST and online methods at the default beam, and unpruned on small lattices."""

    def is_small(lattice: fstlm.Lattice) -> bool:
        return count_paths(lattice.source, lattice.target, lattice.states)[-1] <= MAX_PATHS_UNPRUNED

    def pruned() -> Outcome:
        return rescore(study, "both", "--method both", [study.test.lattices])

    def unpruned() -> Outcome:
        small = study.work / "small.far"
        fstlm.write_lattices(filter(is_small, fstlm.read_lattices(study.test.lattices)), small)
        return rescore(study, "unpruned", "--method both --beam inf", [small])

    rows = []
    for beam, compute in {"default": pruned, "inf": unpruned}.items():
        report = study.stage(f"both {beam}", compute)
        fst = report["methods"]["fst"]
        online = report["methods"]["online"]
        times = online["seconds"], fst["seconds"], fst["compile_seconds"], fst["compose_seconds"]
        agreed = f"{report['agreed']} of {report['lattices']}"
        rows.append([beam, agreed, *(f"{seconds:.1f}" for seconds in times)])
    return table(["Beam", "Equal costs", "Online s", "FST s", "Compiling s", "Composing s"], rows)


def main(study: Study) -> str:
    """Run the benchmark, write benchmark.md and return its text."""

    def on_all_cores(name: str, flags: str, copies: int = 1) -> Outcome:
        lattices = [study.test.lattices] * copies
        return study.stage(name, partial(rescore, study, name, flags, lattices))

    start_up = study.stage("start-up", partial(start_up_seconds, study))
    outcomes = run_pinned(study, one_core_jobs(study))
    step_seconds = outcomes.pop(PRODUCTS_JOB)["step_seconds"]
    one_core = outcomes[DEFAULT_JOB]
    once = on_all_cores("once", "")
    thrice = on_all_cores("thrice", "", copies=3)
    wide = on_all_cores("wide", f"--beam {WIDE_BEAM}")

    best_costs = np.min([outcome["costs"] for outcome in (*outcomes.values(), wide)], axis=0)
    lm_share = one_core["lm_seconds"] / one_core["seconds"]
    overhead = one_core["cpu_seconds"] / (one_core["lm_steps"] * step_seconds)
    speed_up = one_core["seconds"] / once["seconds"]
    memory = "; ".join(f"{outcome['usage']['megabytes']:.0f} MB" for outcome in (once, thrice))
    figures = {
        "Share of the time inside the LM, on one core": f"{lm_share:.0%}",
        "Whole run against the bare matrix products": f"{overhead:.2f}",
        f"Speed on {len(_cores())} cores against one": f"{speed_up:.2f}",
        "Peak memory; for three times the lattices": memory,
        "Start-up of `rescore`; of `best`": "{rescore:.1f} s; {best:.2f} s".format(**start_up),
    }
    tables = [
        search_error_table(study, outcomes, best_costs),
        table(["At the default", ""], figures.items()),
        fst_and_online_table(study),
    ]
    return write_lines(study.work / "benchmark.md", tables).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("benchmark")))
