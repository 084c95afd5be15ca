"""Commands that write words from a source alone."""

import os
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted, finish, log
from fstlm.errors import InputError
from fstlm.files import json_bytes, read_lines, writing
from fstlm.search.defaults import WIDTH

if TYPE_CHECKING:
    from fstlm.pipeline.decoding import Decoder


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

    def decoder(self) -> "Decoder":
        weights = options.given_weights(self.weights, self.weight)
        scorers = options.named_scorers(self.model)
        decoder = fstlm.Decoder(scorers, weights, beam=self.beam, max_length=self.max_length)
        if self.lm_weight is not None and not decoder.names:
            raise InputError("--lm-weight is for a language model, and none is given")
        decoder.weights |= options.flag_weights(scorers, self.lm_weight, self.word_penalty)
        return decoder


def translate(
    source: Annotated[str, Argument(metavar="SOURCE", help="One tokenised sentence a line.")],
    decoding: Decoding,
    top: options.Top = None,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="Write lattices of the beam's last strings.")
    ] = None,
    attention: Annotated[
        str | None, Option(metavar="PICTURE.png", help="Draw the first sentence's attention.")
    ] = None,
    report: options.Report = None,
    output_format: options.OutputFormat = None,
    output: options.Output = "-",
) -> None:
    """Translate text by a beam search, with any further models fused in."""
    from fstlm.formats.hypotheses import write_results
    from fstlm.pipeline.attending import draw_decoding
    from fstlm.pipeline.threads import keep_tensorflow_on_its_caller

    if to and (top or output_format):
        raise InputError("--to writes lattices, so it cannot go with --top or --output-format")
    keep_tensorflow_on_its_caller()
    lines = read_lines(source)
    first = list(islice(lines, 1))
    decoder, sources = decoding.decoder(), chain(first, lines)
    if attention:
        draw_decoding(decoder, "".join(first), attention)
    with writing(report or os.devnull) as report_file:
        if to:
            lattices = counted(decoder.decode_lattices(sources), "sentences", output)
            fstlm.write_lattices(lattices, output, to)
        else:
            results = counted(
                decoder.decode(sources, 1 if top is None else top), "sentences", output
            )
            write_results(results, output, output_format or ("nbest" if top else "text"))
        report_file.write(json_bytes(decoder.report.summary() | {"weights": decoder.weights}))
    for line in decoder.report.lines():
        log.info("%s", line)
    finish(decoder.report)
