"""What the recipes share: their data, kept stages, measured commands and tables."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import fstlm
from fstlm.files import read_lines, writing

ROOT = Path(__file__).parents[1]
FSTLM = Path(sys.executable).with_name("fstlm")
SEARCH_ERROR = 0.01  # an answer that costs more than this above the best that any search found
QUICK_LATTICES, QUICK_LINES = 12, 2000


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # at the peak


def run(*command: object, core: int | None = None) -> Usage:
    """Run a program to its end, with the processor's own BLAS kernels, perhaps on one core."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    if core is not None:
        command = ("taskset", "-c", core, *command)
        environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    began, words = time.perf_counter(), list(map(str, command))
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{' '.join(words)}\n{said}")
    seconds = time.perf_counter() - began
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """As Markdown."""
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def saved(path: Path, lines: Iterable[str]) -> Path:
    with writing(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
    return path


class Split(NamedTuple):
    lattices: Path
    references: Path


@dataclass(frozen=True)
class Study:
    """A recipe's data, and the folder in which its finished stages are kept."""

    dev: Split
    test: Split
    symbols: Path
    texts: list[Path]
    work: Path
    model: Path
    quick: bool

    @classmethod
    def from_arguments(cls, name: str, arguments: Sequence[str] | None = None) -> "Study":
        parser = argparse.ArgumentParser(f"python -m recipes.{name}")
        parser.add_argument("data", type=Path, help="see docs/results.md for its files")
        parser.add_argument("--model", type=Path, default=ROOT / "models" / "demo")
        parser.add_argument("--quick", action="store_true", help="on a little of the data")
        parser.add_argument("--work", type=Path, help="where finished stages are kept")
        given = parser.parse_args(arguments)
        data, quick = given.data.resolve(), given.quick
        work = (
            given.work
            or ROOT / "build" / f"{name}-{data.name}-{given.model.name}{'-quick' * quick}"
        )
        work.mkdir(parents=True, exist_ok=True)

        def found(*patterns: str) -> list[Path]:
            paths = [path for pattern in patterns for path in sorted(data.glob(pattern))]
            return paths or parser.error(f"{data}: has no {' or '.join(patterns)}")

        dev, test = (
            Split(found(f"{n}*.far*")[0], found(f"{n}*.ref.*")[0]) for n in ("val", "test")
        )
        language = dev.references.suffix
        texts = found(f"mono{language}*", f"train{language}*")
        if quick:
            dev, test = (_head(split, work) for split in (dev, test))
            texts = [saved(work / "text", islice(read_lines(texts[0]), QUICK_LINES))]
        return cls(dev, test, found("*.syms")[0], texts, work, given.model, quick)

    def read(self, split: Split) -> list[fstlm.Lattice]:
        return list(fstlm.read_lattices(split.lattices, self.symbols))

    def stage(self, name: str, compute: Callable[[], Any]) -> Any:
        """What `compute` gives, which is kept as JSON and not computed again."""
        path = self.path(name, ".json")
        if not path.exists():
            print(f"running {name}", file=sys.stderr, flush=True)
            saved(path, [json.dumps(compute())])
        return json.loads(path.read_text())

    def path(self, name: str, suffix: str = "") -> Path:
        return self.work / ("_".join(name.replace(",", " ").replace("--", " ").split()) + suffix)


def _head(split: Split, work: Path) -> Split:
    short = Split(work / f"{split.references.name}.far", work / split.references.name)
    fstlm.write_lattices(
        islice(fstlm.read_lattices(split.lattices), QUICK_LATTICES), short.lattices
    )
    saved(short.references, islice(read_lines(split.references), QUICK_LATTICES))
    return short
