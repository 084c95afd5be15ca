"""Rebuild the sample that `fstlm demo` ships, in fstlm/demo/data, from AN4.

Usage: python -m recipes.demo_sample AN4_FOLDER

The sample's README.md describes the method. Update its figures from what this prints.
"""

import logging
import math
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pynini

import fstlm
from fstlm.formats.references import Sentences
from fstlm.formats.weights import weights_as_bytes
from fstlm.lattice.symbols import NON_WORDS
from recipes.running import ROOT, write_lines
from recipes.speech import TASKS, by_speaker, load_or_train

SAMPLE = ROOT / "fstlm" / "demo" / "data"
AN4 = TASKS["an4"]

# PocketSphinx's default settings, under which it wrote the lattices.
SEARCH_LM_WEIGHT = 6.5  # -lw
BEST_PATH_LM_WEIGHT = 9.5  # -bestpathlw
WORD_INSERTION_PROBABILITY = 0.65  # -wip

FLAT_LM_LOG10_PROBABILITY = -2.0253  # of every word in an4.lm
LATTICE_BEAM = 8.0


def first_pass_weights() -> dict[str, float]:
    """Return the weights of PocketSphinx's last pass, scaled so that its LM has weight 1.

    The SLF files hold only acoustic scores. The LM is flat, so its cost is the same for every
    word and can be added to the word penalty.
    """
    lm_cost = -FLAT_LM_LOG10_PROBABILITY * math.log(10)
    word_penalty = -math.log(WORD_INSERTION_PROBABILITY) / SEARCH_LM_WEIGHT
    return {"acoustic": 1 / BEST_PATH_LM_WEIGHT, "words": lm_cost + word_penalty}


def compact(lattice: fstlm.Lattice) -> fstlm.Lattice:
    """Prune a lattice, drop its silences, and keep the best path of each word string."""
    fst = lattice.to_fst(first_pass_weights())
    symbols = lattice.symbols or {}
    to_epsilon = [(label, 0) for label, word in symbols.items() if word in NON_WORDS]
    fst.relabel_pairs(to_epsilon, to_epsilon)
    fst = pynini.prune(fst, weight=LATTICE_BEAM).rmepsilon()
    fst = pynini.determinize(fst)
    return fstlm.Lattice.from_fst(fst, lattice.key).prune(LATTICE_BEAM)


def sentences_of(lattices: Sequence[fstlm.Lattice], path: Path) -> Sequence[str]:
    """Return each lattice's sentence from a file of keyed sentences."""
    keys = [lattice.key for lattice in lattices]
    return Sentences.read(path, None, keys).match_to(keys, len(keys), "lattices")


def write_lattices(an4: Path) -> None:
    """Write the test and development lattices and references. Speakers alternate between them."""
    lattices = sorted(fstlm.read_lattices(an4 / AN4.lattices), key=lambda lattice: lattice.key)
    halves = by_speaker([lattice.key for lattice in lattices])
    files = [("lattices.far", "references.txt"), ("dev.far", "dev-references.txt")]
    for half, (archive, references) in enumerate(files):
        chosen = [
            compact(each) for each, side in zip(lattices, halves, strict=True) if side == half
        ]
        fstlm.write_lattices(chosen, SAMPLE / archive)
        write_lines(SAMPLE / references, sentences_of(chosen, an4 / AN4.references))


def write_model(an4: Path) -> None:
    """Write the training text, and an LSTM trained on it."""
    write_lines(SAMPLE / "train.txt", Sentences.read(an4 / AN4.text, None).texts)
    with TemporaryDirectory() as scratch:
        load_or_train(AN4, an4, Path(scratch)).save(SAMPLE / "model", float16=True)


def write_weights() -> None:
    """Tune the model's weight and the word penalty on the development speakers."""
    lattices = fstlm.read_lattices(SAMPLE / "dev.far")
    rescorer = fstlm.Rescorer(SAMPLE / "model")
    weights = fstlm.tune(lattices, SAMPLE / "dev-references.txt", rescorer, "wer")
    (SAMPLE / "weights.json").write_bytes(weights_as_bytes(weights))


def print_results(an4: Path) -> None:
    """Print the test speakers' WERs, and how often the best path is PocketSphinx's answer."""
    lattices = list(fstlm.read_lattices(SAMPLE / "lattices.far"))
    references = sentences_of(lattices, an4 / AN4.references)
    rescorer = fstlm.Rescorer(SAMPLE / "model", SAMPLE / "weights.json")
    oracles = map(fstlm.Lattice.oracle, lattices, references)
    transcripts = {
        "PocketSphinx": sentences_of(lattices, an4 / "pocketsphinx-1best.txt"),
        "best path": [lattice.nbest(1)[0].text for lattice in lattices],
        "rescored": [result.text for result in rescorer.rescore(lattices)],
        "oracle": [oracle.text if oracle else "" for oracle in oracles],
    }
    for name, texts in transcripts.items():
        print(f"{name}: {fstlm.evaluate(texts, SAMPLE / 'references.txt', 'wer')}")
    pairs = zip(transcripts["PocketSphinx"], transcripts["best path"], strict=True)
    same = sum(answer == best_path for answer, best_path in pairs)
    print(f"the best path is PocketSphinx's answer in {same} of {len(lattices)} lattices")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    source_folder = Path(sys.argv[1])
    shutil.copyfile(source_folder / "LICENSE", SAMPLE / "LICENSE")
    write_lattices(source_folder)
    write_model(source_folder)
    write_weights()
    print_results(source_folder)
