"""What workers gain, what ten times the lattices cost, and how quick a run's page is.

Usage: python -m recipes.cluster DATA [--model MODEL] [--quick]
"""

import resource
import shutil
import time
from collections.abc import Callable
from functools import partial

import distributed
import numpy as np
from playwright.sync_api import sync_playwright

from recipes.benchmark import Outcome, rescore
from recipes.running import Study, saved, table

TIMES = 10  # that the test set is given, in the long run
LOOPBACK = "127.0.0.1"


def on_dask(study: Study, name: str, workers: int, times: int) -> Outcome:
    """On a new cluster, whose scheduler is this process."""
    boards = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], f"{LOOPBACK}:0")
    with (
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=1, host=LOOPBACK, **boards
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        began, flags = time.process_time(), f"--scheduler {cluster.scheduler_address}"
        outcome = rescore(study, name, flags, [study.test.lattices] * times)
        used = client.run(resource.getrusage, resource.RUSAGE_SELF).values()
        return outcome | {
            "worker megabytes": max(each.ru_maxrss for each in used) / 1024,
            "cpu": {
                "A worker": sum(each.ru_utime + each.ru_stime for each in used),
                "The command": outcome["usage"]["cpu_seconds"],
                "The scheduler": time.process_time() - began,
            },
        }


def runs(study: Study) -> str:
    ways = {
        flags: partial(rescore, study, flags, flags, [study.test.lattices])
        for flags in ("--jobs 1", "--jobs 2")
    }
    for workers, times in (1, 1), (2, 1), (2, TIMES):
        name = f"Dask {workers} x {times}"
        ways[name] = partial(on_dask, study, name, workers, times)
    outcomes, rows = {name: study.stage(name, way) for name, way in ways.items()}, []
    alone = study.stage("alone", partial(rescore, study, "alone", "", [study.test.lattices]))
    for name, outcome in {"One process": alone, **outcomes}.items():
        count, usage = len(outcome["texts"]), outcome["usage"]
        same = np.sum(np.array(outcome["texts"]) == np.resize(alone["texts"], count))
        apart = np.abs(outcome["costs"] - np.resize(alone["costs"], count)).max()
        megabytes = usage["megabytes"], outcome.get("worker megabytes", np.nan)
        figures = outcome["seconds"], usage["seconds"], *megabytes
        rows.append([name, count, *(f"{each:.1f}" for each in figures), same, f"{apart:.0e}"])
    heads = ["Run", "Lattices", "Searching s", "Whole s", "Command MB", "A worker's MB"]
    costs = saturation(outcomes["Dask 2 x 1"], outcomes[f"Dask 2 x {TIMES}"])
    return f"{table([*heads, 'Same words', 'Costs differ by'], rows)}\n{costs}"


def saturation(short: Outcome, long: Outcome) -> str:
    """From the difference of two runs, in which starting up cancels."""
    more = len(long["texts"]) - len(short["texts"])
    costs = {who: 1000 * (cpu - short["cpu"][who]) / more for who, cpu in long["cpu"].items()}
    rows = [[who, f"{cost:.2f}", f"{costs['A worker'] / cost:.0f}"] for who, cost in costs.items()]
    return table(["", "CPU ms a lattice", "Workers that it keeps busy"], rows)


def page(study: Study, chromium: str) -> dict[str, float]:
    path = study.path("page", ".html")
    flags = f"--html {path} --references {study.test.references}"
    written = rescore(study, "page", flags, [study.test.lattices])["usage"]["seconds"]
    figures = {"Seconds for the run": written, "MB": path.stat().st_size / 2**20}
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)

        def open_first() -> None:
            tab.click("summary")
            tab.wait_for_selector("details svg")

        deeds: dict[str, Callable[[], object]] = {
            "load": lambda: tab.goto(path.resolve().as_uri()),
            "sort": lambda: tab.select_option("#order", "least"),
            "open a lattice": open_first,
        }
        for name, deed in deeds.items():
            began = time.perf_counter()
            deed()
            tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            figures[f"Seconds to {name}"] = time.perf_counter() - began
        return figures | {"Changed sentences": tab.locator("details").count()}


def main(study: Study) -> str:
    parts = [runs(study)]
    if chromium := shutil.which("chromium"):
        figures = study.stage("page", partial(page, study, chromium))
        parts.append(table(["The page", ""], [[name, f"{x:.3g}"] for name, x in figures.items()]))
    return saved(study.work / "cluster.md", parts).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("cluster")))
