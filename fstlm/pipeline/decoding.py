"""The Decoder: words from a source alone, with no lattice."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from fstlm.encoding.surfaces import surfaces
from fstlm.encoding.tokeniser import Tokeniser
from fstlm.errors import InputError, within
from fstlm.files import PathLike
from fstlm.formats.weights import given_weights
from fstlm.lattice.assembly import of_hypotheses
from fstlm.lattice.graph import WORDS, Lattice, Weights
from fstlm.lattice.hypothesis import Result
from fstlm.pipeline.ensemble import Ensemble
from fstlm.pipeline.report import DecodingReport, MethodReport, Report
from fstlm.pipeline.threads import side_by_side, threads_to_use
from fstlm.scorers.loading import Models, named_scorers
from fstlm.search.decoding import Decoded, decode
from fstlm.search.defaults import FUSION_WEIGHT, WIDTH

log = logging.getLogger(__name__)

MOST_WIDTH = 10_000
MOST_ROWS = 2400  # hypotheses in one group
STATES_A_ROW = 40


@dataclass(frozen=True)
class Source:
    """What to decode, under its key."""

    key: str
    content: Any
    error: str | None = None


def as_sources(sources: Iterable[Any]) -> Iterator[Source]:
    """Those with no key get their number, from 1."""
    for number, each in enumerate([sources] if isinstance(sources, str) else sources, 1):
        yield each if isinstance(each, Source) else Source(str(number), each)


class Decoder:
    """Translates by a beam search. Further models join it by shallow fusion.

    Args:
        model: as for `Rescorer`. The first that reads a source proposes the units.
        weights: by score's name, or a file of them. A model that reads a source has 1 unless it is
            given, and any other 0.1.
        beam: how many hypotheses each sentence has.
        max_length: the most units in an answer; by default about twice as many as is usual.

    Attributes:
        names: of the scores that `tune` weighs: the models' but for the one that proposes.
        weights, report: as for `Rescorer`.
    """

    def __init__(
        self,
        model: Models,
        weights: Weights | PathLike | None = None,
        *,
        beam: int = WIDTH,
        max_length: int | None = None,
    ) -> None:
        if not 1 <= beam <= MOST_WIDTH:
            raise InputError(f"--beam must be from 1 to {MOST_WIDTH} hypotheses, not {beam}")
        if max_length is not None and not 0 < max_length < 2**31:
            raise InputError(f"--max-length must be 1 or more, not {max_length}")
        given, scorers = given_weights(weights), named_scorers(model)
        first = next((name for name, scorer in scorers.items() if scorer.reads), None)
        if first is None:
            raise InputError("no model reads a source; `fstlm train --source` makes one that does")
        for name, scorer in scorers.items():
            if scorer.backward or isinstance(scorer.encoding, Tokeniser):
                raise InputError(
                    f"{name}: a backward or pretrained model can only rescore; write lattices "
                    "with --to, and give them to `fstlm rescore`"
                )
        with within(first):
            surfaces(scorers[first].encoding)
        self._models = Ensemble.of({first: scorers[first]} | scorers, None, None)
        self.proposer, self._width, self._max_length = scorers[first], beam, max_length
        self._fixed, self.names = {first: 1.0}, tuple(self._models.scorers)[1:]
        usual = {name: 1.0 if scorers[name].reads else FUSION_WEIGHT for name in self.names}
        self.weights, self.report = usual | {WORDS: 0.0} | given, Report()

    def decode(self, sources: Iterable[str | Source], top: int = 1) -> Iterator[Result]:
        """A result for each tokenised sentence, in their order, with its `top` best strings."""
        if top < 1:
            raise InputError(f"--top must be 1 or more, not {top}")
        for source, found in self.search(sources):
            yield Result(source.key, [each.hypothesis for each in found[:top]], source.error)

    def decode_lattices(self, sources: Iterable[str]) -> Iterator[Lattice]:
        """For each, a tree of the strings that the beam ended with, with their named scores."""
        for result in self.decode(sources, self._width):
            if result.error:
                yield Lattice.unreadable(result.key, result.error)
            else:
                yield of_hypotheses(result.key, result.hypotheses, self._fixed | self.weights)

    def search(self, sources: Iterable[Any]) -> Iterator[tuple[Source, Sequence[Decoded]]]:
        if unknown := self.weights.keys() - {*self._models.scorers, WORDS}:
            known = ", ".join([*self._models.scorers, WORDS])
            raise InputError(f"there is no score {min(unknown)!r} to weigh, only {known}")
        work, weights = MethodReport(), self._fixed | self.weights
        report = self.report = DecodingReport(methods={"beam": work})
        workers = self._models.split(threads_to_use())
        rows = min(MOST_ROWS, workers[0].room // STATES_A_ROW)

        def search(group: list[Source], models: Ensemble) -> list[tuple[Source, list[Decoded]]]:
            checked = list(map(self._limited, group))
            live = [(source.content, limit) for source, limit in checked if limit]
            found = iter(list[list[Decoded]]())
            if live:
                contents, limits = zip(*live, strict=True)
                with work.whole.timed(), models.readers(work.lm) as readers:
                    found = iter(decode(contents, np.array(limits), readers, weights, self._width))
            return [(source, next(found) if limit else []) for source, limit in checked]

        remaining, began, cpu = as_sources(sources), time.perf_counter(), time.process_time()
        groups = iter(lambda: list(islice(remaining, max(1, rows // self._width))), [])
        for group in side_by_side(search, groups, workers, work.lm.abandon):
            for source, found in group:
                report.lattices += 1
                report.failed += bool(source.error)
                report.empty += not (found or source.error)
                if source.error:
                    log.error("%s", source.error)
                yield source, found
                report.seconds = time.perf_counter() - began
                report.cpu_seconds = time.process_time() - cpu

    def _limited(self, source: Source) -> tuple[Source, int]:
        """The source, and the most units in its answer: 0 if it is blank or refused."""
        if source.error or (isinstance(source.content, str) and not source.content.split()):
            return source, 0
        try:
            scorers = self._models.scorers.values()
            limit, *_ = [each.most_output(source.content) for each in scorers if each.reads]
        except InputError as error:
            return replace(source, error=f"sentence {source.key}: {error}"), 0
        return source, self._max_length or limit
