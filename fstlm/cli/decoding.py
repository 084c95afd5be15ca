"""Commands that write words from a source alone."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted
from fstlm.cli.reporting import reporting
from fstlm.errors import InputError
from fstlm.files import read_lines
from fstlm.search.defaults import COVERAGE_THRESHOLD, WIDTH

if TYPE_CHECKING:
    from fstlm.pipeline.decoder import Decoder, Source


@dataclass(frozen=True)
class Listening:
    """What keeps a speech model's beam from overconfidence and from ending early."""

    temperature: Annotated[float, Option(metavar="X", help="Divides the model's logits.")] = 1.0
    end_margin: Annotated[
        float, Option(metavar="X", help="End only within X of the likeliest unit's cost.")
    ] = math.inf
    coverage_threshold: Annotated[
        float, Option(metavar="X", help="The attention beyond which a place is covered.")
    ] = COVERAGE_THRESHOLD
    ctc: Annotated[bool, Option("--ctc/--no-ctc", help="Add the model's CTC score.")] = True


@dataclass(frozen=True)
class Decoding:
    """Models, their weights, and the beam."""

    model: options.Models
    weights: options.WeightsFile = None
    weight: options.Weight = None
    lm_weight: options.LmWeight = None
    word_penalty: options.WordPenalty = None
    beam: Annotated[int, Option(metavar="N", help="How many hypotheses a sentence has.")] = WIDTH
    max_length: Annotated[int | None, Option(metavar="N", help="The most units in an answer.")] = (
        None
    )

    def decoder(self, reads: str, giver: str, listening: Listening) -> "Decoder":
        from fstlm.parallel.threads import limit_tensorflow_threads

        limit_tensorflow_threads()
        weights = options.given_weights(self.weights, self.weight)
        scorers = options.named_scorers(self.model)
        options.check_sources(scorers, reads, giver)
        if self.lm_weight is not None and all(scorer.reads for scorer in scorers.values()):
            raise InputError("--lm-weight is for a language model, and none is given")
        weights |= options.flag_weights(scorers, self.lm_weight, self.word_penalty)
        return fstlm.Decoder(
            scorers, weights, beam=self.beam, max_length=self.max_length, **asdict(listening)
        )


@dataclass(frozen=True)
class Answers:
    """What to write."""

    top: options.Top = None
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="Write lattices of the beam's last strings.")
    ] = None
    attention: Annotated[
        str | None, Option(metavar="PICTURE.png", help="Draw the first answer's attention.")
    ] = None
    report: options.Report = None
    output_format: options.OutputFormat = None
    output: options.Output = "-"

    def __post_init__(self) -> None:
        if self.to and (self.top or self.output_format):
            raise InputError("--to writes lattices, so it cannot go with --top or --output-format")

    def write(self, decoder: "Decoder", sources: Iterable["Source"]) -> None:
        from fstlm.formats.hypotheses import write_results
        from fstlm.reports.attention import draw_decoding

        remaining, output, top = iter(sources), self.output, self.top
        first = list(islice(remaining, 1))
        if self.attention and first:
            draw_decoding(decoder, first[0], self.attention)
        sources = chain(first, remaining)
        with reporting(decoder, self.report):
            if self.to:
                lattices = counted(decoder.decode_lattices(sources), "sentences", output)
                fstlm.write_lattices(lattices, output, self.to)
            else:
                results = decoder.decode(sources, 1 if top is None else top)
                format = self.output_format or ("nbest" if top else "text")
                write_results(counted(results, "sentences", output), output, format)


def translate(
    source: Annotated[str, Argument(metavar="SOURCE", help="One tokenised sentence a line.")],
    decoding: Decoding,
    answers: Answers,
) -> None:
    """Translate text by a beam search, with any further models fused in."""
    from fstlm.pipeline.decoder import as_sources

    lines = read_lines(source)
    sources = as_sources(chain(list(islice(lines, 1)), lines))  # a wrong path is found at once
    answers.write(decoding.decoder("text", "translate", Listening()), sources)


def transcribe(
    audio: Annotated[str, Argument(metavar="WAV.scp", help="A key and a WAV or FLAC file a line.")],
    decoding: Decoding,
    listening: Listening,
    answers: Answers,
) -> None:
    """Transcribe recordings by a beam search, with any further models fused in."""
    from fstlm.formats.audio import read_recordings
    from fstlm.pipeline.decoder import as_sources

    sources = as_sources(read_recordings(audio))
    answers.write(decoding.decoder("audio", "transcribe", listening), sources)
