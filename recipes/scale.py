"""Time and memory for learning BPE on a million word types, and encoding 100 million words.

Usage: python -m recipes.scale MULTI30K
"""

import math
import random
import sys
from collections.abc import Sequence
from pathlib import Path

from fstlm.files import read_lines
from recipes.running import FSTLM, ROOT, Usage, run, table

WORK = ROOT / "build" / "scale"
TYPES = 1_000_000
MERGES = 30_000
WORDS = 100_000_000

# What `fstlm train` does with its text before the first update, and the windows of an epoch.
ONE_EPOCH = """
import pathlib, sys, numpy, fstlm
from fstlm.training.corpus import Corpus
text, encoding, units = sys.argv[1:]
corpus = Corpus.encode(text, fstlm.Encoding.load(encoding), pathlib.Path(units))
sum(1 for _ in corpus.windows(256, 20, numpy.random.default_rng(0)))
"""


def measure_learning(lines: Sequence[str]) -> Usage:
    """Learn BPE on TYPES distinct compounds, each of two random words from `lines`."""
    words = sorted({word.lower() for line in lines for word in line.split() if word.isalpha()})
    rng = random.Random(0)
    compounds: set[str] = set()
    while len(compounds) < TYPES:
        compounds.add("".join(rng.sample(words, 2)))
    text = WORK / "types.txt"
    text.write_text("\n".join(sorted(compounds)))
    return run(FSTLM, "learn", text, "--size", MERGES, "-o", WORK / "bpe")


def measure_encoding(lines: Sequence[str]) -> Usage:
    """Encode `lines`, repeated up to WORDS words, and cut them into training windows."""
    text = "\n".join(lines) + "\n"
    copies = math.ceil(WORDS / len(text.split()))
    corpus = WORK / "corpus.txt"
    units = WORK / "units"
    with corpus.open("w") as file:
        file.writelines([text] * copies)
    usage = run(sys.executable, "-c", ONE_EPOCH, corpus, ROOT / "models" / "demo", units)
    corpus.unlink()
    units.unlink()
    return usage


def main(data: Path) -> None:
    """Run both measurements and print their table."""
    WORK.mkdir(parents=True, exist_ok=True)
    lines = list(read_lines(data / "mono.de.gz"))
    jobs = {
        f"{MERGES:,} merges on {TYPES:,} compounds of two German words": measure_learning(lines),
        f"Encoding {WORDS:,} words and cutting an epoch's windows": measure_encoding(lines),
    }
    rows = [[job, f"{usage.seconds:.0f}", f"{usage.megabytes:.0f}"] for job, usage in jobs.items()]
    print(table(["Job", "Seconds", "Peak MB"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
