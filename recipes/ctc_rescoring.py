"""Neural language models on the CTC search's lattices, against 100-best rescoring."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import fstlm
from fstlm.files import read_lines
from fstlm.metrics.wer import Wer
from fstlm.search import defaults
from fstlm.tuning.mert import Pool
from recipes.ctc_data import Corpus, Emissions, Outcome, Texts, Weights, pooled, timed
from recipes.ctc_decoders import Fstlm
from recipes.running import FSTLM, run, write_lines

GPT2 = "hf:openai-community/gpt2"
LIST_SIZE = 100
VALIDATION_STEP = 100  # one training line in this many is held out
BPE_MERGES = 2000
LSTM_OPTIONS = "--cells 256 --embedding 128 --batch 64 --dropout 0.1 --rate 0.006 --epochs 4"
BOUNDS = {"trigram": (0.0, 2.0), "nlm": (0.0, 2.0), "words": (-6.0, 3.0)}  # of the weights
LATTICE_BEAM = 6.0

Part = tuple[int, int]  # a half, and a half of that: the unit that is timed and kept
ALL_PARTS = (0, 0), (0, 1), (1, 0), (1, 1)

Scored = Mapping[str, Any]  # `lists` of scored strings, and the CPU `seconds` that they took
ScoredLists = Mapping[str, Sequence[tuple[str, Weights]]]  # texts and their scores, by key


def trained_lstm(text: Path, work: Path) -> Path:
    """Train an LSTM on in-domain text, unless the work folder has it, and return its folder."""
    model = work / "lstm"
    if not (model / "model.json").exists():
        numbered = list(enumerate(read_lines(text), 1))
        train = write_lines(
            work / "train.txt", (line for n, line in numbered if n % VALIDATION_STEP)
        )
        valid = write_lines(
            work / "valid.txt", (line for n, line in numbered if not n % VALIDATION_STEP)
        )
        run(FSTLM, "learn", train, "--size", BPE_MERGES, "-o", work / "bpe")
        options = "--encoding", work / "bpe", "--valid", valid, *LSTM_OPTIONS.split()
        run(FSTLM, "train", train, *options, "-o", model)
    return model


@dataclass(frozen=True)
class Rescoring:
    """One neural model on one test set. Times include the first pass.

    The model runs once on each lattice, with the default weight beside the tuned first pass. MERT
    on the other half's rescored lattices then gives the weights that choose the path.

    Attributes:
        corpus: the test set.
        name: the model's name in tables and files.
        model: what `load_scorer` opens.
        listed: the parts on which to try 100-best rescoring, which takes the most time.
    """

    corpus: Corpus
    name: str
    model: str | Path
    listed: Sequence[Part] = ALL_PARTS

    @cached_property
    def scorer(self) -> fstlm.Scorer:
        return fstlm.load_scorer(self.model)

    def recordings(self, side: int, part: int) -> Emissions:
        """Return every other recording of a half."""
        return dict(list(self.corpus.halves[side].items())[part::2])

    def first_pass_weights(self, side: int) -> Weights:
        return Fstlm(self.corpus).folds()[side][0]

    def first_pass(self, side: int, part: int) -> Outcome:
        """Test the trigram alone on one part."""
        decode = Fstlm(self.corpus).load(self.first_pass_weights(side), None)
        recordings = self.recordings(side, part)
        decode(recordings)
        return timed(lambda: decode(recordings))

    def scored_lists(self, side: int, part: int) -> Scored:
        """Score the first pass's 100-best lists of one part. Shared prefixes are scored once."""

        def compute() -> Scored:
            first_pass = Fstlm(self.corpus).transcriber(self.first_pass_weights(side))
            rescorer = fstlm.Rescorer(self.scorer, nbest=LIST_SIZE)

            def rescore(recordings: Emissions) -> list[fstlm.Result]:
                return list(rescorer.rescore(first_pass.decode_lattices(recordings), LIST_SIZE))

            results, seconds = _run(rescore, self.recordings(side, part))
            lists = {result.key: _entries(result.hypotheses) for result in results}
            return {"lists": lists, "seconds": seconds}

        return self.corpus.stage(f"{self.name}-lists-{side}-{part}", compute)

    def scored_lattices(self, side: int, part: int) -> Scored:
        """Rescore the lattices of one part, and keep the best strings of each."""

        def compute() -> Scored:
            weights = dict(self.first_pass_weights(side))
            weights["words"] += defaults.CTC_RESCORING_WORD_PENALTY
            options = {"models": {"nlm": self.scorer}, "lattice_beam": LATTICE_BEAM}
            transcriber = Fstlm(self.corpus).transcriber(weights, **options)
            recordings = self.recordings(side, part)
            lattices, seconds = _run(
                lambda each: list(transcriber.decode_lattices(each)), recordings
            )
            lists = {lattice.key: _entries(lattice.nbest(LIST_SIZE)) for lattice in lattices}
            return {"lists": lists, "seconds": seconds}

        return self.corpus.stage(f"{self.name}-lattices-{side}-{part}", compute)

    def compare(self) -> list[dict[str, Outcome]]:
        """Return the methods' results on the whole set, and on the listed parts if fewer."""
        lattices = {part: self.scored_lattices(*part) for part in ALL_PARTS}
        lists = {part: self.scored_lists(*part) for part in self.listed}
        lattice_weights = self._tune(lattices)
        list_weights = lattice_weights | self._tune(lists)  # a half with no lists tunes none
        by_part = {
            "trigram alone": {part: self.first_pass(*part) for part in ALL_PARTS},
            "lattice": _test(lattices, lattice_weights),
            f"{LIST_SIZE}-best": _test(lists, list_weights),
        }
        return [
            {
                method: pooled(outcomes[part] for part in parts)
                for method, outcomes in by_part.items()
                if outcomes.keys() >= set(parts)
            }
            for parts in dict.fromkeys((ALL_PARTS, tuple(self.listed)))
        ]

    def _tune(self, scored: Mapping[Part, Scored]) -> dict[int, Weights]:
        """Return the weights for each half, which are tuned on the other one's lists."""
        lists_by_side: dict[int, dict[str, Any]] = {}
        for (side, _), each in scored.items():
            lists_by_side.setdefault(side, {}).update(each["lists"])
        references = self.corpus.references
        return {
            1 - side: tuned_on_lists(lists, references) for side, lists in lists_by_side.items()
        }


def _run(rescore: Callable[[Emissions], Any], recordings: Emissions) -> tuple[Any, float]:
    """Return a result and its CPU seconds, after the shortest recording has loaded everything."""
    shortest = min(recordings, key=lambda key: len(recordings[key]))
    rescore({shortest: recordings[shortest]})
    began = time.process_time()
    return rescore(recordings), time.process_time() - began


def _entries(hypotheses: Sequence[fstlm.Hypothesis]) -> list[tuple[str, Weights]]:
    return [(each.text, dict(each.scores)) for each in hypotheses]


def _test(scored: Mapping[Part, Scored], weights: Mapping[int, Weights]) -> dict[Part, Outcome]:
    """Choose each recording's best string, under the weights for its half."""
    return {
        part: {"texts": rerank(each["lists"], weights[part[0]]), "seconds": each["seconds"]}
        for part, each in scored.items()
    }


def tuned_on_lists(lists: ScoredLists, references: Texts) -> Weights:
    """Return the weights that MERT finds on scored n-best lists, where `ctc` has a weight of 1."""
    metric = Wer()
    sentences = []
    for key, entries in lists.items():
        costs = [[scores[name] for name in ("ctc", *BOUNDS)] for _, scores in entries]
        statistics = metric.statistics([text for text, _ in entries], [references[key]])
        sentences.append(np.hstack((costs, statistics)))
    lower, upper = np.array(list(BOUNDS.values())).T
    best = Pool.join(sentences, len(BOUNDS), metric).optimise((lower + upper) / 2, lower, upper)
    return {"ctc": 1.0} | dict(zip(BOUNDS, best.round(3).tolist(), strict=True))


def rerank(lists: ScoredLists, weights: Weights) -> Texts:
    """Return the text with the lowest weighted cost in each list."""

    def cost(entry: tuple[str, Weights]) -> float:
        return sum(weight * entry[1][name] for name, weight in weights.items())

    return {key: min(entries, key=cost)[0] for key, entries in lists.items()}
