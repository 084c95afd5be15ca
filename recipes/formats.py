"""How fast each lattice format is read, how that time scales, and the size of rescored lattices.

Usage: python -m recipes.formats MULTI30K
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fstlm
from fstlm.formats.symbol_tables import read_symbols
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.constructors import assemble
from fstlm.lattice.graph import Tape
from fstlm.lattice.symbols import Symbols
from recipes.running import ROOT, table

WORK = ROOT / "build" / "formats"
MODEL = ROOT / "models" / "demo"
FORMATS = ["far", "kaldi", "kaldi-text", "text", "slf", "plf"]
LATTICE_BEAMS = (10, 20, 30, np.inf)

# The smaller inputs. Each is also read at ten times its size.
REAL_LATTICES = 30
RANDOM_ARCS = 50_000


class Timing(NamedTuple):
    """The time to read a file, and the number of arcs in it."""

    seconds: float
    arcs: int

    def speed(self) -> str:
        """Return a table cell with the thousands of arcs read in a second."""
        return f"{self.arcs / self.seconds / 1000:,.0f}"


def time_reading(path: Path, symbols: Symbols | None) -> Timing:
    """Read a file three times, and return the shortest time."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        arcs = sum(lattice.arcs for lattice in fstlm.read_lattices(path, symbols))
        times.append(time.perf_counter() - started)
    return Timing(min(times), arcs)


def random_lattice(arcs: int, symbols: Symbols) -> fstlm.Lattice:
    """Return a lattice with random words and costs, in which a state leads to the next four."""
    rng = np.random.default_rng(0)
    indices = np.arange(arcs + 1)  # the last is for the final cost
    source = indices // 4
    target = np.minimum(source + 1 + indices % 4, arcs // 4)
    target[-1] = FINAL
    labels = rng.integers(1, 5000, arcs + 1)
    labels[-1] = 0
    costs = {"lattice": rng.random(arcs + 1)}
    return assemble("1", 0, source, target, Tape(labels, symbols), costs)


def time_format(
    name: str, lattices: Sequence[fstlm.Lattice], format: str, symbols: Symbols
) -> Timing:
    """Write lattices in a format, and time reading them back."""
    suffix = "" if format == "text" else ".lat"
    path = WORK / f"{format}-{name}{suffix}"
    numbered = [replace(lattice, key=str(number)) for number, lattice in enumerate(lattices, 1)]
    if format == "far":  # as a decoder writes it, with no symbol table in each lattice
        numbered = [replace(lattice, symbols=None) for lattice in numbered]
    fstlm.write_lattices(numbered, path, format, symbols)
    return time_reading(path, symbols)


def format_speed_table(data: Path, symbols: Symbols) -> str:
    """Tabulate each format's reading speed, and how its time grows with ten times the input."""
    real = list(islice(fstlm.read_lattices(data / "test2016.far.xz", symbols), REAL_LATTICES))
    small_lattice = random_lattice(RANDOM_ARCS, symbols)
    large_lattice = random_lattice(10 * RANDOM_ARCS, symbols)
    rows = []
    for format in FORMATS:
        few = time_format("few", real, format, symbols)
        many = time_format("many", real * 10, format, symbols)
        small = time_format("small", [small_lattice], format, symbols)
        large = time_format("large", [large_lattice], format, symbols)
        growth = f"{many.seconds / few.seconds:.1f}", f"{large.seconds / small.seconds:.1f}"
        rows.append([f"`{format}`", many.speed(), *growth])
    return table(["Format", "Thousand arcs a second", "10 × the lattices", "10 × the size"], rows)


def native_speed_table(data: Path) -> str:
    """Tabulate the reading speed of files that other toolkits wrote."""
    files = [
        data / "moses-native" / "test2016.100best.txt",
        data / "moses-native" / "test2016.search-graph.txt.xz",
        data.parent / "an4" / "lattices-slf.tar.gz",
        data.parent / "callhome" / "callhome_devtest.plf.gz",
    ]
    rows = [[f"`{path.name}`", time_reading(path, None).speed()] for path in files if path.exists()]
    return table(["File", "Thousand arcs a second"], rows)


def rescored_size_table(data: Path, symbols: Symbols) -> str:
    """Tabulate the oracle WER and the size of rescored lattices at each lattice beam."""
    inputs = list(fstlm.read_lattices(data / "test2016.far.xz", symbols))
    input_arcs = sum(lattice.arcs for lattice in inputs)
    reference_file = data / "test2016.ref.de"
    references = reference_file.read_text().splitlines()
    rescorer = fstlm.Rescorer(MODEL, MODEL / "weights.json")
    unpruned = list(rescorer.rescore_lattices(inputs, np.inf))
    sets = {"The input": inputs}
    for beam in LATTICE_BEAMS:
        sets[f"`--lattice-beam {beam}`"] = [lattice.prune(beam) for lattice in unpruned]

    rows = []
    for name, lattices in sets.items():
        pairs = zip(lattices, references, strict=True)
        oracles = [lattice.oracle(reference) for lattice, reference in pairs]
        wer = fstlm.evaluate([path.text if path else "" for path in oracles], reference_file, "wer")
        size = sum(lattice.arcs for lattice in lattices) / input_arcs
        rows.append([name, f"{wer.score:.2f}", f"{size:.2f}"])
    return table(["Lattices", "Oracle WER", "Arcs, against the input"], rows)


def main(data: Path) -> None:
    """Print the three tables."""
    symbols = read_symbols(data / "words.syms")
    print(format_speed_table(data, symbols), native_speed_table(data), sep="\n", flush=True)
    print(rescored_size_table(data, symbols))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
