"""The Decoder: words from a source alone, with no lattice."""

import logging
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from fstlm.encoding.surfaces import surfaces
from fstlm.encoding.tokeniser import Tokeniser
from fstlm.errors import InputError, error_context
from fstlm.files import PathLike
from fstlm.formats.audio import SilenceError
from fstlm.formats.weights import given_weights
from fstlm.lattice.arrays import Ints
from fstlm.lattice.building import lattice_of_hypotheses
from fstlm.lattice.graph import WORDS, Weights
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.parallel.threads import map_in_threads, threads_to_use
from fstlm.pipeline.statistics import DecodingReport, MethodReport, Report
from fstlm.scorers.lexicon import with_lexicon
from fstlm.scorers.loading import DEFAULT_MODEL_NAME, SOURCE_MODELS, Models, named_scorers
from fstlm.scorers.protocol import AttentionModel, Scorer
from fstlm.search.beam_search import COVERAGE, BeamSettings, Decoded, decode
from fstlm.search.defaults import COVERAGE_THRESHOLD, CTC_WEIGHT, FUSION_WEIGHT, WIDTH
from fstlm.search.ensemble import Ensemble

log = logging.getLogger(__name__)

MAX_WIDTH = 10_000
MAX_ROWS = 2400  # hypotheses in one group
STATES_A_ROW = 40
SHORT = 128  # units in an answer
CTC = "ctc"


@dataclass(frozen=True)
class Source:
    """What to decode, under its key."""

    key: str
    content: Any
    error: str | None = None


Sources = Iterable[PathLike | Source] | Mapping[str, PathLike] | PathLike


def as_sources(sources: Any) -> Iterator[Source]:
    """Those with no key get their number, from 1."""
    if isinstance(sources, Mapping):
        yield from map(Source, sources, sources.values())
        return
    several = [sources] if isinstance(sources, str | os.PathLike) else sources
    for number, each in enumerate(several, 1):
        yield each if isinstance(each, Source) else Source(str(number), each)


class Decoder:
    """Translates or transcribes by a beam search. Further models join it by shallow fusion.

    Args:
        model: as for `Rescorer`. The first that reads a source proposes the units.
        weights: by score's name, or a file of them. A model that reads a source has 1 unless it is
            given, any other 0.1, `ctc` 0.5, and `coverage` and `words` 0.
        beam: how many hypotheses each sentence has.
        max_length: the most units in an answer; by default about twice as many as is usual.
        temperature: what the logits of the model that proposes are divided by.
        end_margin: a sentence may end only if that costs at most so much more than the likeliest
            unit, by that model.
        coverage_threshold: for speech, the attention beyond which a place counts as covered.
        ctc: whether a speech model's CTC output joins in, as the score `ctc`.

    Attributes:
        names: of the models' scores that `tune` weighs: all but that of the one that proposes.
        weights, report: as for `Rescorer`.
    """

    def __init__(
        self,
        model: Models,
        weights: Weights | PathLike | None = None,
        *,
        beam: int = WIDTH,
        max_length: int | None = None,
        temperature: float = 1.0,
        end_margin: float = math.inf,
        coverage_threshold: float = COVERAGE_THRESHOLD,
        ctc: bool = True,
    ) -> None:
        if not 1 <= beam <= MAX_WIDTH:
            raise InputError(f"--beam must be from 1 to {MAX_WIDTH} hypotheses, not {beam}")
        if max_length is not None and not 0 < max_length < 2**31:
            raise InputError(f"--max-length must be 1 or more, not {max_length}")
        if not 0.01 <= temperature <= 100:
            raise InputError(f"--temperature must be from 0.01 to 100, not {temperature}")
        if not (end_margin >= 0 and coverage_threshold >= 0):
            raise InputError("--end-margin and --coverage-threshold must be 0 or more")
        given, scorers = given_weights(weights), _fused(named_scorers(model), temperature, ctc)
        self._models, self._max_length = Ensemble.of(scorers, None, None), max_length
        (self._first, self.proposer), self.names = next(iter(scorers.items())), tuple(scorers)[1:]
        self.takes_audio = self.proposer.reads == "audio"
        self._rules = BeamSettings(
            beam, end_margin, coverage_threshold if self.takes_audio else None
        )
        usual = {name: 1.0 if scorers[name].reads else FUSION_WEIGHT for name in self.names}
        usual |= {CTC: CTC_WEIGHT} if CTC in usual else {}
        self._usual = usual | dict.fromkeys([WORDS, COVERAGE] if self.takes_audio else [WORDS], 0.0)
        given = {name: x for name, x in given.items() if ctc or name != CTC}
        if (own := given.get(self._first, 1)) != 1 and self._first == DEFAULT_MODEL_NAME:
            log.warning("the weight %g of nlm goes to the model that reads the source", own)
        self.weights, self.report = self._usual | given, Report()

    def decode(self, sources: Sources, top: int = 1) -> Iterator[Result]:
        """A result for each source, in their order, with its `top` best strings.

        Args:
            sources: tokenised sentences, or the paths of recordings; perhaps by key.
        """
        if top < 1:
            raise InputError(f"--top must be 1 or more, not {top}")
        for source, found in self.search(sources):
            yield Result(source.key, [each.hypothesis for each in found[:top]], source.error)

    def decode_lattices(self, sources: Sources) -> Iterator[Lattice]:
        """For each, a tree of the strings that the beam ended with, with their named scores.

        A lone model's is `tm` or `am`, so that a language model's `nlm` will not replace it.
        """
        own = SOURCE_MODELS.get(self.proposer.reads or "", DEFAULT_MODEL_NAME)
        names = (
            {}
            if own in self.names or self._first != DEFAULT_MODEL_NAME
            else {DEFAULT_MODEL_NAME: own}
        )

        def renamed(scores: Weights) -> dict[str, float]:
            return {names.get(name, name): value for name, value in scores.items()}

        for result in self.decode(sources, self._rules.width):
            if result.error:
                yield Lattice.unreadable(result.key, result.error)
            else:
                found = [replace(each, scores=renamed(each.scores)) for each in result.hypotheses]
                yield lattice_of_hypotheses(
                    result.key, found, renamed({self._first: 1.0} | self.weights)
                )

    def search(self, sources: Sources) -> Iterator[tuple[Source, Sequence[Decoded]]]:
        if unknown := self.weights.keys() - {self._first, *self._usual}:
            known = ", ".join([self._first, *self._usual])
            raise InputError(f"there is no score {min(unknown)!r} to weigh, only {known}")
        work, weights = MethodReport(), {self._first: 1.0} | self.weights
        report = self.report = DecodingReport(methods={"beam": work})
        workers = self._models.split(threads_to_use())
        size = max(1, min(MAX_ROWS, workers[0].room // STATES_A_ROW) // self._rules.width)

        def search(group: list[Source], models: Ensemble) -> list[tuple[Source, list[Decoded]]]:
            checked = list(map(self._limited, group))
            limits = np.array([limit for _, limit in checked])
            found = dict[int, list[Decoded]]()
            for batch in _batches(limits, size):
                contents = [group[n].content for n in batch]
                with work.whole.timed(), models.sessions(work.lm) as sessions:
                    answers = decode(contents, limits[batch], sessions, weights, self._rules)
                found.update(zip(batch, answers, strict=True))
            return [(source, found.get(n, [])) for n, (source, _) in enumerate(checked)]

        remaining, began, cpu = as_sources(sources), time.perf_counter(), time.process_time()
        groups = iter(lambda: list(islice(remaining, size)), [])
        for group in map_in_threads(search, groups, workers, work.lm.abandon):
            for source, found in group:
                report.lattices += 1
                report.failed += bool(source.error)
                report.empty += not (found or source.error)
                if source.error:
                    log.log(
                        logging.WARNING if self.takes_audio else logging.ERROR, "%s", source.error
                    )
                yield source, found
                report.seconds = time.perf_counter() - began
                report.cpu_seconds = time.process_time() - cpu

    def _limited(self, source: Source) -> tuple[Source, int]:
        """The source, and the most units in its answer: 0 if it is blank or refused."""
        if source.error or not (self.takes_audio or source.content.split()):
            return source, 0
        place = f"{'recording' if self.takes_audio else 'sentence'} {source.key}"
        try:
            scorers = self._models.scorers.values()
            limit, *_ = [each.max_output_length(source.content) for each in scorers if each.reads]
        except SilenceError as error:
            log.warning("%s: %s", place, error)
            return source, 0
        except InputError as error:
            return replace(source, error=f"{place}: {error}"), 0
        return source, self._max_length or limit


def _batches(limits: Ints, size: int) -> Iterator[list[int]]:
    """The places of sources of like length. Twice the length takes four times the memory."""
    doublings = np.ceil(np.log2(limits.clip(SHORT) / SHORT)).astype(int)
    for times in np.unique(doublings).tolist():
        places, most = np.flatnonzero((doublings == times) & (limits > 0)), max(1, size // 4**times)
        yield from (places[n : n + most].tolist() for n in range(0, len(places), most))


def _fused(scorers: Mapping[str, Scorer], temperature: float, ctc: bool) -> dict[str, Scorer]:
    """What the search reads, with the model that proposes first."""
    first = next((name for name, scorer in scorers.items() if scorer.reads), None)
    if first is None:
        raise InputError(
            "no model reads a source; `fstlm train` with --source or --audio makes one"
        )
    if len({scorer.reads for scorer in scorers.values() if scorer.reads}) > 1:
        raise InputError("a translation model and a speech model can only share a run on lattices")
    fused = {first: (proposer := scorers[first])}
    for name, scorer in scorers.items():
        with error_context(name):
            if scorer.backward or isinstance(scorer.encoding, Tokeniser):
                raise InputError(
                    "a backward or pretrained model can only rescore; write lattices with --to, "
                    "and give them to `fstlm rescore`"
                )
            if name in (CTC, COVERAGE):
                raise InputError("that name is taken by a score of the search's own")
            fused[name] = with_lexicon(scorer, proposer.encoding)
    with error_context(first):
        surfaces(proposer.encoding)
        if isinstance(proposer, AttentionModel):
            fused[first] = proposer if temperature == 1 else proposer.at_temperature(temperature)
            fused |= {CTC: aligned} if ctc and (aligned := proposer.ctc()) else {}
        elif temperature != 1:
            raise InputError("only fstlm's own models take a temperature")
    return fused
