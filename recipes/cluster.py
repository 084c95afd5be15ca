"""The speed-up from workers, the cost of ten times the lattices, and the speed of the HTML report.

Usage: python -m recipes.cluster DATA [--model MODEL] [--quick]
"""

import resource
import shutil
import time
from collections.abc import Callable
from functools import partial
from operator import itemgetter

import distributed
import numpy as np
from playwright.sync_api import sync_playwright

from recipes.benchmark import rescore
from recipes.local_cluster import local_cluster
from recipes.running import Outcome, Study, table, write_lines

LONG_RUN_COPIES = 10  # of the test set
ROUNDS = 3  # of the short runs, which take turns
LOCAL_RUNS = {"One process": "", "Jobs 1": "--jobs 1", "Jobs 2": "--jobs 2"}


def rescore_on_dask(study: Study, name: str, workers: int, copies: int) -> Outcome:
    """Rescore copies of the test set on a new cluster, and add each process's usage."""
    with local_cluster(workers) as cluster, distributed.Client(cluster) as client:
        flags = f"--scheduler {cluster.scheduler_address}"
        started = time.process_time()
        outcome = rescore(study, name, flags, [study.test.lattices] * copies)
        usages = client.run(resource.getrusage, resource.RUSAGE_SELF).values()
        return outcome | {
            "worker megabytes": max(usage.ru_maxrss for usage in usages) / 1024,
            "cpu": {
                "A worker": sum(usage.ru_utime + usage.ru_stime for usage in usages),
                "The command": outcome["usage"]["cpu_seconds"],
                "The scheduler": time.process_time() - started,  # which runs in this process
            },
        }


def measure_runs(study: Study) -> dict[str, list[Outcome]]:
    """Return the outcome of each round of each run, by the run's name."""
    runs: dict[str, Callable[[], Outcome]] = {}
    for name, flags in LOCAL_RUNS.items():
        runs[name] = partial(rescore, study, name, flags, [study.test.lattices])
    for workers in (1, 2):
        name = f"Dask {workers}"
        runs[name] = partial(rescore_on_dask, study, name, workers, copies=1)

    rounds: dict[str, list[Outcome]] = {name: [] for name in runs}
    for number in range(1 if study.quick else ROUNDS):
        for name, compute in runs.items():
            rounds[name].append(study.stage(f"{name} round {number}", compute))
    long_run = partial(rescore_on_dask, study, "long", workers=2, copies=LONG_RUN_COPIES)
    rounds["Dask 2, long"] = [study.stage("long", long_run)]
    return rounds


def run_table(rounds: dict[str, list[Outcome]]) -> str:
    """Tabulate each run's median round, and compare its output with that of one process."""
    baseline = rounds["One process"][0]
    rows = []
    for name, outcomes in rounds.items():
        outcome = _median_round(outcomes)
        count = len(outcome["texts"])
        same_texts = np.sum(np.array(outcome["texts"]) == np.resize(baseline["texts"], count))
        cost_difference = np.abs(outcome["costs"] - np.resize(baseline["costs"], count)).max()
        usage = outcome["usage"]
        worker_megabytes = outcome.get("worker megabytes", usage["megabytes"])
        figures = outcome["seconds"], usage["seconds"], worker_megabytes, usage["megabytes"]
        cells = [f"{figure:.1f}" for figure in figures]
        round_times = ", ".join(f"{each['seconds']:.1f}" for each in outcomes)
        rows.append([name, count, round_times, *cells, same_texts, f"{cost_difference:.0e}"])
    headers = ["Run", "Lattices", "Each round s", "Searching s", "Whole s", "MB"]
    return table([*headers, "The command's MB", "Same words", "Costs differ by"], rows)


def _median_round(outcomes: list[Outcome]) -> Outcome:
    return sorted(outcomes, key=itemgetter("seconds"))[len(outcomes) // 2]


def saturation_table(short: Outcome, long: Outcome) -> str:
    """Tabulate each process's CPU time per lattice, and how many workers it could keep busy.

    The times are differences between a long and a short run, so that start-up cancels.
    """
    extra_lattices = len(long["texts"]) - len(short["texts"])
    milliseconds = {
        process: 1000 * (seconds - short["cpu"][process]) / extra_lattices
        for process, seconds in long["cpu"].items()
    }
    rows = [
        [process, f"{cost:.2f}", f"{milliseconds['A worker'] / cost:.0f}"]
        for process, cost in milliseconds.items()
    ]
    return table(["", "CPU ms a lattice", "Workers that it keeps busy"], rows)


def measure_page(study: Study, chromium: str) -> dict[str, float]:
    """Write the test set's HTML report, and time loading, sorting and opening it in Chromium."""
    path = study.path("page", ".html")
    flags = f"--html {path} --references {study.test.references}"
    run_seconds = rescore(study, "page", flags, [study.test.lattices])["usage"]["seconds"]
    figures = {"Seconds for the run": run_seconds, "MB": path.stat().st_size / 2**20}
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)

        def open_first_lattice() -> None:
            tab.click("summary")
            tab.wait_for_selector("details svg")

        actions: dict[str, Callable[[], object]] = {
            "load": lambda: tab.goto(path.resolve().as_uri()),
            "sort": lambda: tab.select_option("#order", "least"),
            "open a lattice": open_first_lattice,
        }
        for name, action in actions.items():
            started = time.perf_counter()
            action()
            tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            figures[f"Seconds to {name}"] = time.perf_counter() - started
        return figures | {"Changed sentences": tab.locator("details").count()}


def main(study: Study) -> str:
    """Run the recipe, write cluster.md and return its text."""
    rounds = measure_runs(study)
    (long_run,) = rounds["Dask 2, long"]
    tables = [run_table(rounds), saturation_table(_median_round(rounds["Dask 2"]), long_run)]
    if chromium := shutil.which("chromium"):
        figures = study.stage("page", partial(measure_page, study, chromium))
        rows = [[name, f"{figure:.3g}"] for name, figure in figures.items()]
        tables.append(table(["The page", ""], rows))
    return write_lines(study.work / "cluster.md", tables).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("cluster")))
