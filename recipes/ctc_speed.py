"""The CTC recipe's measurements with the trigram alone: decoders, oracles, hotwords and length."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from recipes.ctc_data import FRAMES_A_SECOND, Corpus, Emissions, Outcome, Texts, pooled, timed
from recipes.ctc_decoders import Decode, Decoder, Fstlm

MIN_SECONDS = 0.5  # a faster run is repeated
WARM_UP_RECORDINGS = 3
LIST_SIZES = 10, 100
LONG_LIST = 10_000  # hotwords
SIX_MINUTES = 6 * 60 * FRAMES_A_SECOND


def _timed_after_warm_up(decode: Decode, recordings: Emissions) -> Outcome:
    decode(dict(list(recordings.items())[:WARM_UP_RECORDINGS]))
    return timed(partial(decode, recordings), MIN_SECONDS)


def time_decoder(decoder: Decoder) -> list[Outcome]:
    """Test a decoder at its own `beam` and then at each other one, with both halves pooled."""
    beams = decoder.beam, *decoder.other_beams
    by_half = [
        [_timed_after_warm_up(decoder.load(weights, beam), half) for beam in beams]
        for weights, half in decoder.folds()
    ]
    return [pooled(halves) | {"beam": beam} for beam, *halves in zip(beams, *by_half, strict=True)]


def oracles(corpus: Corpus) -> dict[str, Texts]:
    """Return the hypotheses with the fewest errors in the n-best lists and in the lattices."""
    decoder = Fstlm(corpus)
    closest: dict[str, Texts] = {f"{size}-best": {} for size in LIST_SIZES} | {"lattice": {}}
    for weights, half in decoder.folds():
        for lattice in decoder.transcriber(weights).decode_lattices(half):
            reference = corpus.references[lattice.key]
            nbest = [list(each.words) for each in lattice.nbest(max(LIST_SIZES))]
            for size in LIST_SIZES:
                words = min(nbest[:size], key=partial(Levenshtein.distance, reference.split()))
                closest[f"{size}-best"][lattice.key] = " ".join(words)
            oracle = lattice.oracle(reference)
            closest["lattice"][lattice.key] = oracle.text if oracle else ""
    return closest


def tune_hotwords(corpus: Corpus) -> list[dict[str, float]]:
    """Return each half's best weights with its hotword lists."""
    return Fstlm(corpus).tune("tuned-hotwords", hotwords=corpus.folder / "hotwords.tsv")


def time_hotwords(corpus: Corpus) -> dict[str, Outcome]:
    """Test with no hotwords, with each recording's list, and with one long list for all."""
    decoder = Fstlm(corpus)
    lists = corpus.lists("hotwords.tsv")
    all_words = sorted({word for words in lists.values() for word in words})
    long_list = np.random.default_rng(0).permutation(all_words)[:LONG_LIST].tolist()
    tuned = list(zip(reversed(tune_hotwords(corpus)), corpus.halves, strict=True))
    systems: dict[str, tuple[Any, list[Any]]] = {
        "None": (None, decoder.folds()),
        "Each recording's list, untuned": (lists, [({}, half) for half in corpus.halves]),
        "Each recording's list": (lists, tuned),
        f"{len(long_list):,} for all, default weight": (long_list, decoder.folds()),
    }
    return {
        name: pooled(
            _timed_after_warm_up(decoder.load(weights, None, hotwords=hotwords), half)
            for weights, half in folds
        )
        for name, (hotwords, folds) in systems.items()
    }


def biased_wers(
    references: Texts, texts: Texts, rare_words: Mapping[str, list[str]], lists: Mapping[str, Any]
) -> tuple[float, float]:
    """Return B-WER and U-WER in percent: the WERs of the rare words and of the rest.

    As in Le et al. (2021), a substitution or deletion counts by its reference word, and an
    insertion by whether it is on the recording's hotword list.
    """
    errors = {True: 0, False: 0}
    totals = {True: 0, False: 0}
    for key, reference in references.items():
        said = reference.split()
        heard = texts[key].split()
        rare = rare_words.get(key, ())
        for word in said:
            totals[word in rare] += 1
        for edit in Levenshtein.editops(said, heard):
            if edit.tag == "insert":
                errors[heard[edit.dest_pos] in lists[key]] += 1
            else:
                errors[said[edit.src_pos] in rare] += 1
    return 100 * errors[True] / totals[True], 100 * errors[False] / totals[False]


def time_long_recording(corpus: Corpus) -> dict[str, list[float]]:
    """Return the seconds for six minutes as one recording, and for those ten times over as one."""
    decoder = Fstlm(corpus)
    transcriber = decoder.transcriber(decoder.tune()[0])
    short = np.concatenate(list(corpus.emissions.values()))[:SIX_MINUTES]
    recordings = short, np.tile(short, (10, 1))

    def seconds(method: Any, recording: Any) -> float:
        def run() -> Texts:
            (answer,) = method(recording)
            if answer.error:
                raise RuntimeError(answer.error)
            return {}

        return timed(run, 4 * MIN_SECONDS)["seconds"]

    methods = {"best path": transcriber.decode, "lattice": transcriber.decode_lattices}
    list(transcriber.decode_lattices(short))  # loads the kernels that only long inputs need
    return {
        name: [seconds(method, each) for each in recordings] for name, method in methods.items()
    }
