"""What workers gain, what ten times the lattices cost, and how quick a run's page is.

Usage: python -m recipes.cluster DATA [--model MODEL] [--quick]
"""

import resource
import shutil
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from operator import itemgetter

import distributed
import numpy as np
from playwright.sync_api import sync_playwright

from recipes.benchmark import Outcome, rescore
from recipes.local_cluster import local_cluster
from recipes.running import Study, saved, table

TIMES = 10  # that the test set is given, in the long run
ROUNDS = 3  # of the short runs, which take turns


def on_dask(study: Study, name: str, workers: int, times: int) -> Outcome:
    """On a new cluster, whose scheduler is this process."""
    with local_cluster(workers) as cluster, distributed.Client(cluster) as client:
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


def measure(study: Study) -> dict[str, list[Outcome]]:
    """Each run's rounds."""
    ways = {
        name: partial(rescore, study, name, flags, [study.test.lattices])
        for name, flags in {"One process": "", "Jobs 1": "--jobs 1", "Jobs 2": "--jobs 2"}.items()
    } | {f"Dask {n}": partial(on_dask, study, f"Dask {n}", n, 1) for n in (1, 2)}
    rounds: dict[str, list[Outcome]] = {name: [] for name in ways}
    for number, name in product(range(1 if study.quick else ROUNDS), ways):
        rounds[name].append(study.stage(f"{name} round {number}", ways[name]))
    rounds["Dask 2, long"] = [study.stage("long", partial(on_dask, study, "long", 2, TIMES))]
    return rounds


def tables(rounds: dict[str, list[Outcome]]) -> str:
    """Each run is shown by its median round."""
    alone, rows = rounds["One process"][0], []
    for name, outcomes in rounds.items():
        outcome = _median(outcomes)
        count, usage = len(outcome["texts"]), outcome["usage"]
        same = np.sum(np.array(outcome["texts"]) == np.resize(alone["texts"], count))
        apart = np.abs(outcome["costs"] - np.resize(alone["costs"], count)).max()
        megabytes = outcome.get("worker megabytes", usage["megabytes"]), usage["megabytes"]
        figures = (f"{x:.1f}" for x in (outcome["seconds"], usage["seconds"], *megabytes))
        each = ", ".join(f"{one['seconds']:.1f}" for one in outcomes)
        rows.append([name, count, each, *figures, same, f"{apart:.0e}"])
    heads = ["Run", "Lattices", "Each round s", "Searching s", "Whole s", "MB", "The command's MB"]
    costs = saturation(_median(rounds["Dask 2"]), *rounds["Dask 2, long"])
    return f"{table([*heads, 'Same words', 'Costs differ by'], rows)}\n{costs}"


def _median(outcomes: list[Outcome]) -> Outcome:
    return sorted(outcomes, key=itemgetter("seconds"))[len(outcomes) // 2]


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
    parts = [tables(measure(study))]
    if chromium := shutil.which("chromium"):
        figures = study.stage("page", partial(page, study, chromium))
        parts.append(table(["The page", ""], [[name, f"{x:.3g}"] for name, x in figures.items()]))
    return saved(study.work / "cluster.md", parts).read_text()


if __name__ == "__main__":
    print(main(Study.from_arguments("cluster")))
