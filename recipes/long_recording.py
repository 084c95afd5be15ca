"""CPU time and peak memory of the commands on one lattice of 1,500 words and one of 15,000.

Usage: python -m recipes.long_recording CALLHOME_FOLDER
"""

import math
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path

import pynini

import fstlm
from fstlm.demo.sample import LATTICES, MODEL, REFERENCES, WEIGHTS
from fstlm.files import read_lines
from recipes.running import FSTLM, ROOT, run, table, write_lines

WORK = ROOT / "build" / "long"
AN4 = ROOT / "fstlm" / "demo" / "data"
LENGTHS = 1_500, 15_000  # in reference words
BIGRAM_WEIGHT = 0.3
DISCOUNT = 0.75  # of the bigram model's counts
SLOT_SIZE = 3  # words in each slot of the confusion network, besides its epsilon
MISSING_RATE = 0.1  # the share of its slots that lack the reference word

Arc = tuple[int, int, str, float]  # source, target, word or "", cost


def first_utterances(
    lattice_file: Path, reference_file: Path, length: int
) -> tuple[list[fstlm.Lattice], list[str]]:
    """Return the first lattices that have `length` reference words in all, and those words.

    A set that is too small is repeated.
    """
    lattices = []
    words: list[str] = []
    utterances = zip(fstlm.read_lattices(lattice_file), read_lines(reference_file), strict=True)
    for lattice, reference in cycle(utterances):
        lattices.append(lattice)
        words += reference.split()
        if len(words) >= length:
            break
    return lattices, words


def joined_arcs(lattices: Iterable[fstlm.Lattice]) -> Iterator[Arc]:
    """Yield the arcs of the lattices, each of which starts at the end of the one before."""
    start = 0
    for lattice in lattices:
        words, word_ids = lattice.vocabulary
        costs = lattice.weighted_costs()
        for arc in range(lattice.arcs):
            source = start + lattice.source[arc]
            target = start + lattice.target[arc]
            yield source, target, words[word_ids[arc]], costs[arc]
        start += lattice.end


def confusion_arcs(reference: Sequence[str]) -> Iterator[Arc]:
    """Yield a confusion network with a slot for each word, and random competitors and costs."""
    dice = random.Random(0)
    for slot, word in enumerate(reference):
        competitors = dice.choices(reference, k=SLOT_SIZE)
        if dice.random() >= MISSING_RATE:
            competitors[0] = word
        for rank, competitor in enumerate([*competitors, ""]):
            yield slot, slot + 1, competitor, rank + dice.uniform(0, 3)


def write_lattice(arcs: Iterable[Arc], path: Path) -> Path:
    """Write one lattice, whose final state is its highest, as a FAR."""
    symbols = pynini.SymbolTable()
    symbols.add_symbol("<eps>")
    fst = pynini.Fst()
    for source, target, word, cost in arcs:
        fst.add_states(max(0, target + 1 - fst.num_states()))
        label = symbols.add_symbol(word or "<eps>")
        fst.add_arc(source, pynini.Arc(label, label, cost, target))
    fst.set_start(0).set_final(fst.num_states() - 1)
    fst.set_input_symbols(symbols).set_output_symbols(symbols)
    fstlm.write_lattices([fstlm.Lattice.from_fst(fst, "recording")], path)
    return path


def bigram_arpa(text: Path) -> Iterator[str]:
    """Yield the lines of an ARPA file: a bigram model with interpolated absolute discounting."""
    sentences = [["<s>", *line.split(), "</s>"] for line in read_lines(text)]
    counts = Counter(word for sentence in sentences for word in sentence)
    counts["<unk>"] += 1
    pairs = Counter(pair for sentence in sentences for pair in pairwise(sentence))
    followers = Counter(history for history, _ in pairs)
    total = counts.total()
    back_off = {word: DISCOUNT * followers[word] / counts[word] or 1 for word in counts}

    yield from ("\\data\\", f"ngram 1={len(counts)}", f"ngram 2={len(pairs)}", "", "\\1-grams:")
    for word, count in counts.items():
        yield f"{math.log10(count / total):.4f}\t{word}\t{math.log10(back_off[word]):.4f}"
    yield from ("", "\\2-grams:")
    for (history, word), count in pairs.items():
        probability = (count - DISCOUNT) / counts[history]
        probability += back_off[history] * counts[word] / total
        yield f"{math.log10(probability):.4f}\t{history} {word}"
    yield from ("", "\\end\\")


def commands(
    name: str, arcs: Iterable[Arc], words: Sequence[str], model: Sequence[object]
) -> dict[str, list[object]]:
    """Write a lattice and its reference, and return the arguments of each command to measure."""
    lattice = write_lattice(arcs, WORK / f"{name}.far")
    reference = write_lines(WORK / f"{name}.txt", [" ".join(words)])
    output = "-o", WORK / "output.txt"
    rescore = ["rescore", lattice, *model, *output]
    page = "--html", WORK / f"{name}.html", "--references", reference, "--metric", "wer"
    return {
        "`info`": ["info", lattice],
        "`oracle`": ["oracle", lattice, "--references", reference, *output],
        "`rescore`": rescore,
        "`--mbr wer --confidences`": [*rescore, "--mbr", "wer", "--confidences"],
        "`--html`": [*rescore, *page],
    }


def commands_by_lattice(data: Path, length: int) -> dict[str, dict[str, list[object]]]:
    """Return the commands to measure on each kind of lattice, at one length."""
    bigram = write_lines(WORK / "bigram.arpa", bigram_arpa(data / "lm-train.es.gz"))
    with_bigram = "--model", bigram, "--lm-weight", BIGRAM_WEIGHT
    with_lstm = "--model", AN4 / MODEL, "--weights", AN4 / WEIGHTS
    calls, call_words = first_utterances(
        data / "callhome_devtest.plf.gz", data / "callhome_devtest.oracle.es", length
    )
    an4, an4_words = first_utterances(AN4 / LATTICES, AN4 / REFERENCES, length)
    return {
        "CALLHOME, bigram": commands(
            f"calls-{length}", joined_arcs(calls), call_words, with_bigram
        ),
        "Confusion network, bigram": commands(
            f"slots-{length}", confusion_arcs(call_words), call_words, with_bigram
        ),
        "AN4, LSTM": commands(f"an4-{length}", joined_arcs(an4), an4_words, with_lstm),
    }


def main(data: Path) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    # A child's peak memory counts its parent's, so this process must stay small.
    with ProcessPoolExecutor(1) as pool:
        short_jobs, long_jobs = pool.map(partial(commands_by_lattice, data), LENGTHS)

    rows = []
    for kind, jobs in short_jobs.items():
        run(FSTLM, *jobs["`--html`"], "--mbr", "wer", "--confidences")  # Numba compiles here
        for name, arguments in jobs.items():
            print(f"running {name} on {kind}", file=sys.stderr, flush=True)
            short = run(FSTLM, *arguments, core=0, quiet=True)
            long = run(FSTLM, *long_jobs[kind][name], core=0, quiet=True)
            seconds = f"{short.cpu_seconds:.1f}", f"{long.cpu_seconds:.1f}"
            megabytes = f"{short.megabytes:,.0f}", f"{long.megabytes:,.0f}"
            time_ratio = f"{long.cpu_seconds / short.cpu_seconds:.1f}"
            memory_ratio = f"{long.megabytes / short.megabytes:.1f}"
            rows.append([kind, name, *seconds, time_ratio, *megabytes, memory_ratio])
    time_heads = [f"CPU s, {length:,} words" for length in LENGTHS]
    memory_heads = [f"Peak MB, {length:,} words" for length in LENGTHS]
    print(table(["Lattice", "Command", *time_heads, "Ratio", *memory_heads, "Ratio"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
