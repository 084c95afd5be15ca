"""Learning BPE on a million word types, and encoding a corpus of 100 million words.

Usage: python -m recipes.scale MULTI30K
"""

import random
import sys
from pathlib import Path

from fstlm.files import read_lines
from recipes.running import FSTLM, ROOT, run, table

WORK = ROOT / "build" / "scale"
TYPES, MERGES, WORDS = 1_000_000, 30_000, 100_000_000

# What `fstlm train` does with its text before the first update, and the windows of an epoch.
ONE_EPOCH = """
import pathlib, sys, numpy, fstlm
from fstlm.training.corpus import Corpus
text, encoding, units = sys.argv[1:]
corpus = Corpus.encode(text, fstlm.Encoding.load(encoding), pathlib.Path(units))
sum(1 for _ in corpus.windows(256, 20, numpy.random.default_rng(0)))
"""


def main(data: Path) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    lines = list(read_lines(data / "mono.de.gz"))
    words = sorted({word.lower() for line in lines for word in line.split() if word.isalpha()})
    dice, compounds = random.Random(0), set[str]()
    while len(compounds) < TYPES:
        compounds.add("".join(dice.sample(words, 2)))
    types, corpus, units = WORK / "types.txt", WORK / "corpus.txt", WORK / "units"
    types.write_text("\n".join(sorted(compounds)))
    learning = run(FSTLM, "learn", types, "--size", MERGES, "-o", WORK / "bpe")

    text = "\n".join(lines) + "\n"
    with corpus.open("w") as file:
        file.writelines([text] * -(-WORDS // len(text.split())))
    encoding = run(sys.executable, "-c", ONE_EPOCH, corpus, ROOT / "models" / "demo", units)
    corpus.unlink()
    units.unlink()

    jobs = {
        f"{MERGES:,} merges on {TYPES:,} compounds of two German words": learning,
        f"Encoding {WORDS:,} words and cutting an epoch's windows": encoding,
    }
    rows = [[job, f"{used.seconds:.0f}", f"{used.megabytes:.0f}"] for job, used in jobs.items()]
    print(table(["Job", "Seconds", "Peak MB"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
