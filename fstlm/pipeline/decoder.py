"""The Decoder, which translates text or transcribes audio by beam search, with no input lattice."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.formats.audio import SilenceError
from fstlm.formats.weights import resolve_weights
from fstlm.lattice.arrays import Ints
from fstlm.lattice.constructors import lattice_of_hypotheses
from fstlm.lattice.graph import CTC, WORDS, Weights
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.parallel.batches import isolate_failures
from fstlm.parallel.threads import map_in_threads, threads_to_use
from fstlm.pipeline.fusion import scorers_for_fusion
from fstlm.pipeline.statistics import DecodingReport, MethodReport, Report
from fstlm.scorers.loading import DEFAULT_MODEL_NAME, SOURCE_SCORE_NAMES, Models, named_scorers
from fstlm.search.beam_search import COVERAGE, BeamSettings, Decoded, decode
from fstlm.search.defaults import BEAM_WIDTH, COVERAGE_THRESHOLD, CTC_WEIGHT, FUSION_WEIGHT
from fstlm.search.ensemble import Ensemble

log = logging.getLogger(__name__)

MAX_BEAM_SIZE = 10_000
MAX_BATCH_HYPOTHESES = 2400
STATES_PER_HYPOTHESIS = 40  # an estimate, to size batches for the memory
SHORT_OUTPUT_UNITS = 128  # sources with longer outputs are decoded in smaller batches


@dataclass(frozen=True)
class Source:
    """One input to decode.

    Attributes:
        key: The key of its result.
        content: A tokenised sentence, or the path of a recording.
        error: Why it cannot be decoded, if it cannot.
    """

    key: str
    content: Any
    error: str | None = None


Sources = Iterable[PathLike | Source] | Mapping[str, PathLike] | PathLike


def as_sources(sources: Any) -> Iterator[Source]:
    """Yield a Source for each input, from a mapping by key, an iterable or a single input.

    An input with no key gets its position as its key, counting from 1.
    """
    if isinstance(sources, Mapping):
        for key, content in sources.items():
            yield Source(key, content)
        return
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    for number, source in enumerate(sources, 1):
        yield source if isinstance(source, Source) else Source(str(number), source)


class Decoder:
    """Translate text or transcribe audio by beam search, with shallow fusion of further models.

    The *primary* model is the first one that reads a source: a translation or speech model from
    `train`. At each step it proposes the next units, and all the models score them. A hypothesis's
    cost is a weighted sum of named scores: one cost for each model, `words` (the number of words)
    and, for speech, `ctc` and `coverage`. Costs are negative natural logarithms, so lower is
    better.

    Backward models and pretrained Transformers cannot take part in the beam search. To use them,
    give the output of `decode_lattices` to a `Rescorer`.

    Args:
        model: Anything that `load_scorer` opens, whose score is then called `nlm`. For several
            models, give `{name: model}`.
        weights: The weight of each score by name, or the path of a weights file. The defaults are
            1 for a model that reads a source, 0.1 for a language model, 0.5 for `ctc`, and 0 for
            `coverage` and `words`. A negative weight for `words` favours longer outputs.
        beam: The beam size: how many hypotheses are kept for each source.
        max_length: The most units in an output. By default it is about twice the usual length for
            a source of that size.
        temperature: What the primary model's logits are divided by, from 0.01 to 100. A value above
            1 flattens its distribution.
        end_margin: A hypothesis may end only where the end of sentence costs at most this much more
            than the likeliest unit, by the primary model. A low value prevents early endings.
        coverage_threshold: For speech, an encoder frame counts towards `coverage` once its
            attention, summed over all steps, is above this.
        ctc: Whether to use a speech model's CTC output, if it has one, as the score `ctc`.

    Attributes:
        names: The names of the models' scores that `tune` finds weights for, which is all but the
            primary model's.
        weights: The weights that were given, and the defaults for the other scores. A change takes
            effect at the next run.
        max_hypotheses: The most hypotheses that a Result can have, which is the beam size.
        report: The counts and timings of the latest run. `report.summary()` returns them as a
            dictionary.

    Raises:
        InputError: A model or the weights file cannot be loaded, no model reads a source, a model
            cannot take part in the beam search, or an option is out of range.

    Example:
        ```python
        decoder = fstlm.Decoder({"tm": "models/en-de", "lm": "models/de"}, {"lm": 0.2})
        for result in decoder.decode(["a dog runs .", "two men are talking ."]):
            print(result.text)
        ```
    """

    def __init__(
        self,
        model: Models,
        weights: Weights | PathLike | None = None,
        *,
        beam: int = BEAM_WIDTH,
        max_length: int | None = None,
        temperature: float = 1.0,
        end_margin: float = math.inf,
        coverage_threshold: float = COVERAGE_THRESHOLD,
        ctc: bool = True,
    ) -> None:
        _check_options(beam, max_length, temperature, end_margin, coverage_threshold)
        user_weights = resolve_weights(weights)
        scorers = scorers_for_fusion(named_scorers(model), temperature, ctc)
        self._primary_name, *other_names = scorers
        self.primary_scorer = scorers[self._primary_name]
        self.names = tuple(other_names)
        self.takes_audio = self.primary_scorer.reads == "audio"
        self._models = Ensemble.of(scorers, None, None)
        self._max_length = max_length
        self.max_hypotheses = beam
        self._beam_settings = BeamSettings(
            beam, end_margin, coverage_threshold if self.takes_audio else None
        )

        if not self.takes_audio and coverage_threshold != COVERAGE_THRESHOLD:
            log.warning("coverage_threshold has no effect without a speech model")
        if not ctc and user_weights.pop(CTC, 0):
            log.warning("the weight of ctc has no effect with --no-ctc")
        primary_weight = user_weights.get(self._primary_name, 1)
        if self._primary_name == DEFAULT_MODEL_NAME and primary_weight != 1:
            # The weight was probably meant for a language model, whose usual name this is.
            log.warning(
                "the weight %g of nlm goes to the model that reads the source", primary_weight
            )
        self.weights = self._default_weights() | user_weights
        self.report = Report()

    def decode(self, sources: Sources, top: int = 1) -> Iterator[Result]:
        """Decode sources, and yield the best word strings for each.

        The work is done as the results are read, a batch of sources at a time. A source that cannot
        be decoded, such as an unreadable recording, does not stop the run: its Result has an
        `error` and no hypotheses. A blank sentence or a silent recording has neither.

        Args:
            sources: Tokenised sentences for a translation model, or the paths of recordings for a
                speech model. Give one, an iterable, or a mapping from keys to sources. Without a
                mapping, the keys are `"1"`, `"2"` and so on.
            top: The most distinct word strings to return for each source. There are never more than
                the beam size.

        Yields:
            One Result for each source, in input order, its best hypothesis first.

        Raises:
            InputError: `top` is below 1, `weights` names a score that does not exist, or a
                translation model's source is not a string.
        """
        if top < 1:
            raise InputError(f"--top must be 1 or more, not {top}")
        if top > self.max_hypotheses:
            log.warning("--top %d is cut to %d, the beam size", top, self.max_hypotheses)
        for source, nbest in self.search(sources):
            hypotheses = [decoded.hypothesis for decoded in nbest[:top]]
            yield Result(source.key, hypotheses, source.error)

    def decode_lattices(self, sources: Sources) -> Iterator[Lattice]:
        """Decode sources, and yield each one's final beam as a lattice, ready for rescoring.

        The lattice is a prefix tree of the beam's finished word strings. It has each score as a
        named cost, and the Decoder's weights as its defaults. A primary model called `nlm` has its
        score renamed to `tm` (translation) or `am` (speech), so that a language model's `nlm` does
        not replace it in rescoring.

        Args:
            sources: The sentences or recordings, as for `decode`.

        Yields:
            One lattice for each source, in input order. A source that cannot be decoded gives a
            lattice with no path and an `error`.

        Raises:
            InputError: `weights` names a score that does not exist.
        """
        for result in self.decode(sources, self.max_hypotheses):
            if result.error:
                yield Lattice.unreadable(result.key, result.error)
                continue
            hypotheses = [
                replace(hypothesis, scores=self._with_lattice_names(hypothesis.scores))
                for hypothesis in result.hypotheses
            ]
            weights = self._with_lattice_names(self._all_weights())
            yield lattice_of_hypotheses(result.key, hypotheses, weights)

    def search(self, sources: Sources) -> Iterator[tuple[Source, Sequence[Decoded]]]:
        """Yield each source with its finished hypotheses and their units, the best first.

        This is the internal form of `decode`. It keeps a new `report` up to date.
        """
        self._check_weight_names()
        timings = MethodReport()
        report = DecodingReport(methods={"beam": timings})
        self.report = report
        models_by_thread = self._models.split(threads_to_use())
        hypotheses_in_memory = models_by_thread[0].capacity // STATES_PER_HYPOTHESIS
        batch_size = max(1, min(MAX_BATCH_HYPOTHESES, hypotheses_in_memory) // self.max_hypotheses)
        decode_group = partial(self._decode_group, self._all_weights(), batch_size, timings)

        report.start_clock()
        groups = _consecutive_groups(as_sources(sources), batch_size)
        for group in map_in_threads(decode_group, groups, models_by_thread, timings.lm.abandon):
            for source, nbest in group:
                report.lattices += 1
                if source.error:
                    report.failed += 1
                    level = logging.WARNING if self.takes_audio else logging.ERROR
                    log.log(level, "%s", source.error)
                elif not nbest:
                    report.empty += 1
                yield source, nbest
                report.update_clock()

    def _default_weights(self) -> dict[str, float]:
        """Return the default weight of every score but the primary model's."""
        scorers = self._models.scorers
        weights = {name: 1.0 if scorers[name].reads else FUSION_WEIGHT for name in self.names}
        if CTC in weights:
            weights[CTC] = CTC_WEIGHT
        weights[WORDS] = 0.0
        if self.takes_audio:
            weights[COVERAGE] = 0.0
        return weights

    def _all_weights(self) -> dict[str, float]:
        """Return `weights` with the primary model's, which is 1 unless it was given."""
        return {self._primary_name: 1.0} | self.weights

    def _check_weight_names(self) -> None:
        score_names = [self._primary_name, *self._default_weights()]
        unknown_names = self.weights.keys() - score_names
        if unknown_names:
            raise InputError(
                f"there is no score {min(unknown_names)!r} to weigh, only {', '.join(score_names)}"
            )

    def _with_lattice_names(self, values: Mapping[str, float]) -> dict[str, float]:
        """Rename a primary model's `nlm` to `tm` or `am`, unless another model has that name."""
        new_name = SOURCE_SCORE_NAMES.get(self.primary_scorer.reads or "", DEFAULT_MODEL_NAME)
        if self._primary_name != DEFAULT_MODEL_NAME or new_name in self.names:
            return dict(values)
        return {
            new_name if name == DEFAULT_MODEL_NAME else name: value
            for name, value in values.items()
        }

    def _decode_group(
        self,
        weights: Weights,
        batch_size: int,
        timings: MethodReport,
        sources: list[Source],
        models: Ensemble,
    ) -> list[tuple[Source, list[Decoded]]]:
        """Decode consecutive sources in batches of similar length, and return them in order."""
        checked = [self._check_source(source) for source in sources]
        max_lengths = np.array([max_length for _, max_length in checked])

        def decode_batch(indices: Sequence[int]) -> list[list[Decoded]]:
            contents = [sources[index].content for index in indices]
            with timings.total.timed(), models.sessions(timings.lm) as sessions:
                return decode(
                    contents, max_lengths[list(indices)], sessions, weights, self._beam_settings
                )

        decoded: list[tuple[Source, list[Decoded]]] = [(source, []) for source, _ in checked]
        for indices in _batches_by_length(max_lengths, batch_size):
            for index, nbest in zip(indices, isolate_failures(decode_batch, indices), strict=True):
                if isinstance(nbest, InputError):
                    decoded[index] = self._failed(sources[index], nbest), []
                else:
                    decoded[index] = sources[index], nbest
        return decoded

    def _label(self, source: Source) -> str:
        """Return what messages call a source."""
        return f"recording {source.key}" if self.takes_audio else f"sentence {source.key}"

    def _failed(self, source: Source, cause: object) -> Source:
        """Return the source with an `error` that names it and the cause."""
        return replace(source, error=f"{self._label(source)}: {cause}")

    def _check_source(self, source: Source) -> tuple[Source, int]:
        """Return the source, with an `error` if a model refuses it, and its output's length limit.

        The limit is in units. It is 0 if the source is blank, silent or refused.
        """
        if source.error:
            return source, 0
        if not self.takes_audio and not isinstance(source.content, str):
            raise InputError(
                f"{self._label(source)}: is a {type(source.content).__name__}, and a translation "
                "model takes strings; to translate a file, give its lines"
            )
        if not self.takes_audio and not source.content.split():
            return source, 0
        try:
            # Every model that reads the source may refuse it, but only the primary sets the limit.
            limits = [
                scorer.max_output_length(source.content)
                for scorer in self._models.scorers.values()
                if scorer.reads
            ]
        except SilenceError as error:
            log.warning("%s: %s", self._label(source), error)
            return source, 0
        except InputError as error:
            return self._failed(source, error), 0
        return source, self._max_length or limits[0]


def _check_options(
    beam: int,
    max_length: int | None,
    temperature: float,
    end_margin: float,
    coverage_threshold: float,
) -> None:
    """Raise InputError if one of a Decoder's search options is out of range."""
    if not 1 <= beam <= MAX_BEAM_SIZE:
        raise InputError(f"--beam must be from 1 to {MAX_BEAM_SIZE} hypotheses, not {beam}")
    if max_length is not None and not 0 < max_length < 2**31:
        raise InputError(f"--max-length must be 1 or more, not {max_length}")
    if not 0.01 <= temperature <= 100:
        raise InputError(f"--temperature must be from 0.01 to 100, not {temperature}")
    if not (end_margin >= 0 and coverage_threshold >= 0):
        raise InputError("--end-margin and --coverage-threshold must be 0 or more")


def _consecutive_groups(sources: Iterator[Source], size: int) -> Iterator[list[Source]]:
    while group := list(islice(sources, size)):
        yield group


def _batches_by_length(max_lengths: Ints, batch_size: int) -> Iterator[list[int]]:
    """Yield the indices of sources in batches of similar output length, skipping lengths of 0.

    Twice the length takes four times the memory, so each doubling beyond `SHORT_OUTPUT_UNITS`
    divides the batch size by four.
    """
    relative_lengths = max_lengths.clip(SHORT_OUTPUT_UNITS) / SHORT_OUTPUT_UNITS
    doublings = np.ceil(np.log2(relative_lengths)).astype(int)
    for doubling in np.unique(doublings).tolist():
        indices = np.flatnonzero((doublings == doubling) & (max_lengths > 0))
        size = max(1, batch_size // 4**doubling)
        for start in range(0, len(indices), size):
            yield indices[start : start + size].tolist()
