"""How fast each format is read, how that time grows, and what rescored lattices keep.

Usage: python -m recipes.formats MULTI30K
"""

import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

import fstlm
from fstlm.formats.symbol_tables import read_symbols
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.constructors import assemble
from fstlm.lattice.graph import Tape
from fstlm.lattice.symbols import Symbols
from recipes.running import ROOT, table

WORK, MODEL = ROOT / "build" / "formats", ROOT / "models" / "demo"
FORMATS = ["far", "kaldi", "kaldi-text", "text", "slf", "plf"]
FEW, ARCS = 30, 50_000


def timed(path: Path, symbols: Symbols | None) -> tuple[float, int]:
    """The least of three times to read a file, and its number of arcs."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        arcs = sum(lattice.arcs for lattice in fstlm.read_lattices(path, symbols))
        times.append(time.perf_counter() - began)
    return min(times), arcs


def layered(arcs: int, symbols: Symbols) -> fstlm.Lattice:
    """A random lattice with four arcs a state."""
    dice, source = np.random.default_rng(0), np.arange(arcs + 1) // 4
    target = np.minimum(source + 1 + np.arange(arcs + 1) % 4, arcs // 4)
    labels = dice.integers(1, 5000, arcs + 1)
    target[-1], labels[-1] = FINAL, 0
    return assemble(
        "1", 0, source, target, Tape(labels, symbols), {"lattice": dice.random(arcs + 1)}
    )


def reading_speeds(data: Path, symbols: Symbols) -> str:
    words = list(islice(fstlm.read_lattices(data / "test2016.far.xz", symbols), FEW))
    sets = [words, words * 10, [layered(ARCS, symbols)], [layered(10 * ARCS, symbols)]]
    rows = []
    for format in FORMATS:
        results = []
        for number, lattices in enumerate(sets):
            path = WORK / f"{format}-{number}{'' if format == 'text' else '.lat'}"
            keyed = [replace(each, key=str(n)) for n, each in enumerate(lattices, 1)]
            if format == "far":  # as a decoder leaves them, with no table in each
                keyed = [replace(each, symbols=None) for each in keyed]
            fstlm.write_lattices(keyed, path, format, symbols)
            results.append(timed(path, symbols))
        (few, _), (many, arcs), (small, _), (large, _) = results
        rows.append(
            [
                f"`{format}`",
                f"{arcs / many / 1000:,.0f}",
                f"{many / few:.1f}",
                f"{large / small:.1f}",
            ]
        )
    return table(["Format", "Thousand arcs a second", "10 × the lattices", "10 × the size"], rows)


def native_speeds(data: Path) -> str:
    files = [
        data / "moses-native" / "test2016.100best.txt",
        data / "moses-native" / "test2016.search-graph.txt.xz",
        data.parent / "an4" / "lattices-slf.tar.gz",
        data.parent / "callhome" / "callhome_devtest.plf.gz",
    ]
    speeds = {path.name: timed(path, None) for path in files if path.exists()}
    rows = [
        [f"`{name}`", f"{arcs / seconds / 1000:,.0f}"] for name, (seconds, arcs) in speeds.items()
    ]
    return table(["File", "Thousand arcs a second"], rows)


def rescored_sizes(data: Path, symbols: Symbols) -> str:
    lattices = list(fstlm.read_lattices(data / "test2016.far.xz", symbols))
    references = (data / "test2016.ref.de").read_text().splitlines()
    whole = list(fstlm.Rescorer(MODEL, MODEL / "weights.json").rescore_lattices(lattices, np.inf))
    sets = {
        f"`--lattice-beam {b}`": [each.prune(b) for each in whole] for b in (10, 20, 30, np.inf)
    }
    rows = []
    for name, chosen in {"The input": lattices, **sets}.items():
        paths = [each.oracle(r) for each, r in zip(chosen, references, strict=True)]
        wer = fstlm.evaluate([p.text if p else "" for p in paths], data / "test2016.ref.de", "wer")
        size = sum(each.arcs for each in chosen) / sum(each.arcs for each in lattices)
        rows.append([name, f"{wer.score:.2f}", f"{size:.2f}"])
    return table(["Lattices", "Oracle WER", "Arcs, against the input"], rows)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    names = read_symbols(folder / "words.syms")
    print(reading_speeds(folder, names), native_speeds(folder), sep="\n", flush=True)
    print(rescored_sizes(folder, names))
