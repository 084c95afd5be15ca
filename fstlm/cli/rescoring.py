"""Commands that rescore lattices, tune the weights for that, and measure the result."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted, finish, log
from fstlm.cli.decoding import Decoding, Listening
from fstlm.cli.options import Input, OptionalInput, Output
from fstlm.cli.reporting import reporting
from fstlm.errors import InputError
from fstlm.files import read_lines, writing
from fstlm.scorers.unknown import check_unknown_rule
from fstlm.search.defaults import BEAM, LATTICE_BEAM, WIDTH

if TYPE_CHECKING:
    from fstlm.lattice.graph import Lattice
    from fstlm.pipeline.decoding import Decoder
    from fstlm.pipeline.rescoring import Rescorer


@dataclass(frozen=True)
class Search:
    """Models, and how to search with them."""

    model: options.Models
    lm_weight: options.LmWeight = None
    word_penalty: options.WordPenalty = None
    source: options.Source = None
    audio: options.Audio = None
    method: Annotated[str, Option(metavar="NAME", help="fst, online, or both to compare them.")] = (
        "fst"
    )
    beam: Annotated[
        float | None, Option(metavar="X", help=f"From 0, the fastest, to inf; by default {BEAM:g}.")
    ] = None
    nbest: Annotated[
        int | None, Option(metavar="N", help="Rescore the N best strings, and do not search.")
    ] = None
    unknown: options.Unknown = None
    memory: Annotated[
        float | None, Option(metavar="MB", help="For the models' states: 512, or 2048 with hf:.")
    ] = None
    unnormalised: Annotated[
        bool, Option("--unnormalised", help="Skip the normaliser of models that are trained to.")
    ] = False
    prompt: options.Prompt = None
    previous: Annotated[
        int, Option(metavar="N", help="Read the first pass's last N sentences of the recording.")
    ] = 0
    context: Annotated[
        str | None, Option(metavar="FILE", help="A line for each lattice, to read before it.")
    ] = None

    def read(self, given: Input) -> Iterator["Lattice"]:
        from fstlm.pipeline.contexts import with_contexts, with_recordings, with_sources

        weights = given.given_weights()
        lattices = with_sources(given.read(), self.source) if self.source else given.read()
        lattices = with_recordings(lattices, self.audio) if self.audio else lattices
        return with_contexts(lattices, self.prompt, self.context, self.previous, weights)

    def rescorer(self, weights: dict[str, float]) -> "Rescorer":
        from fstlm.pipeline.threads import keep_tensorflow_on_its_caller

        if self.method != "both":
            keep_tensorflow_on_its_caller()
        scorers = options.named_scorers(self.model)
        if self.source:
            options.check_sources(scorers, "text", "--source")
        if self.audio:
            options.check_sources(scorers, "audio", "--audio")
        rescorer = fstlm.Rescorer(
            scorers,
            weights,
            method=self.method,
            beam=BEAM if self.beam is None else self.beam,
            nbest=self.nbest,
            unknown=check_unknown_rule(self.unknown),
            memory=self.memory,
            unnormalised=self.unnormalised,
        )
        if not weights.keys().isdisjoint(rescorer.names):
            for name in sorted({*rescorer.names} - weights.keys()):
                log.info("no weight is given for %s, so it has 1", name)
        rescorer.weights |= options.flag_weights(scorers, self.lm_weight, self.word_penalty)
        return rescorer

    def decoder(self, given: Input, listening: Listening) -> "Decoder":
        if self.beam is not None and not self.beam.is_integer():
            raise InputError(f"with no lattices, --beam is a number of hypotheses, not {self.beam}")
        usual = Search(self.model, self.lm_weight, self.word_penalty, self.source, self.audio)
        for name, value in asdict(self).items():
            if name != "beam" and value != getattr(usual, name):
                raise InputError(f"--{name} is for lattices, and none are given")
        weights = given.weights, given.weight, self.lm_weight, self.word_penalty
        decoding = Decoding(self.model, *weights, WIDTH if self.beam is None else int(self.beam))
        reads, flag = ("audio", "--audio") if self.audio else ("text", "--source")
        return decoding.decoder(reads, flag, listening)


@dataclass(frozen=True)
class Measure:
    """References, and how to compare with them."""

    references: Annotated[
        list[str], Option(metavar="TEXT", help="Plain, keyed or trn; may be repeated.")
    ]
    metric: Annotated[str, Option(metavar="NAME", help="bleu or wer.")] = "bleu"
    lowercase: options.Lowercase = False
    tokenise: Annotated[str, Option(metavar="NAME", help="One of sacreBLEU's tokenisers.")] = "none"
    keyed: options.Keyed = None


@dataclass(frozen=True)
class Decision:
    """What to make of the paths' probabilities."""

    mbr: Annotated[
        str | None, Option(metavar="METRIC", help="Choose by the expected wer or bleu.")
    ] = None
    confidences: Annotated[
        bool, Option("--confidences", help="Give each word's, in jsonl or ctm.")
    ] = False
    sharpness: Annotated[
        float, Option(metavar="X", help="For those two; more trusts the best path more.")
    ] = 1.0


def rescore(
    given: Input,
    search: Search,
    decision: Decision,
    top: options.Top = None,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="Write the rescored lattices, as `convert` does.")
    ] = None,
    lattice_beam: Annotated[
        float, Option(metavar="X", help="With --to, keep paths within X of the best.")
    ] = LATTICE_BEAM,
    report: options.Report = None,
    output_format: options.OutputFormat = None,
    output: Output = "-",
) -> None:
    """Find each lattice's best words by its own costs and language models'."""
    from fstlm.formats.hypotheses import write_results

    if to and (top or output_format or decision != Decision()):
        raise InputError(
            "--to writes lattices, so it cannot go with --top, --output-format, --mbr, "
            "--confidences or --sharpness"
        )
    format = output_format or ("jsonl" if decision.confidences else "nbest" if top else "text")
    if decision.confidences and format not in ("jsonl", "ctm"):
        raise InputError(f"--confidences are written as jsonl or ctm, and {format} has no place")
    rescorer = search.rescorer(given.given_weights())
    with reporting(rescorer, report):
        if to:
            given.write(rescorer.rescore_lattices(search.read(given), lattice_beam), output, to)
        else:
            results = rescorer.rescore(
                search.read(given), 1 if top is None else top, **asdict(decision)
            )
            write_results(counted(results, "lattices", output), output, format)


def explain(
    given: Input,
    search: Search,
    key: options.Key = None,
) -> None:
    """Show each word's costs, for the first pass's choice and the winner."""
    from fstlm.pipeline.explaining import explain
    from fstlm.pipeline.streams import find

    tables = explain(find(search.read(given), key), search.rescorer(given.given_weights()))
    with writing("-") as file:
        file.write(tables.encode())


def tune(
    given: OptionalInput,
    search: Search,
    measure: Measure,
    listening: Listening,
    vary: Annotated[
        list[str] | None, Option(metavar="NAME", help="Tune this score of the lattices too.")
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="PICTURE.png", help="Draw the metric against each weight.")
    ] = None,
    output: Output = "-",
) -> None:
    """Find the models' weights and the word penalty, starting from any that are given."""
    from fstlm.formats.audio import read_recordings
    from fstlm.formats.weights import weights_as_bytes

    if not (given.lattices or search.source or search.audio):
        raise InputError(
            "tune needs lattices, or --source for `translate`, or --audio for `transcribe`"
        )
    if listening != Listening() and (given.lattices or not search.audio):
        raise InputError(
            "--temperature, --end-margin, --coverage-threshold and --no-ctc are for --audio with "
            "no lattices"
        )
    rescorer: Rescorer | Decoder
    held: Any
    if given.lattices:
        rescorer, held = search.rescorer(given.given_weights()), search.read(given)
    else:
        held = read_recordings(search.audio) if search.audio else read_lines(search.source or "")
        rescorer = search.decoder(given, listening)
    settings = {**asdict(measure), "vary": vary or (), "plot": plot}
    with writing(output) as file:  # a wrong path is found before the search
        file.write(weights_as_bytes(fstlm.tune(held, rescorer=rescorer, **settings)))
    finish(rescorer.report)


def evaluate(
    hypotheses: Annotated[str, Argument(metavar="HYPOTHESES", help="Plain, keyed or trn.")],
    measure: Measure,
    baseline: Annotated[
        str | None, Option(metavar="HYPOTHESES", help="Test whether they are better than these.")
    ] = None,
) -> None:
    """Print the BLEU or WER of hypotheses."""
    print(fstlm.evaluate(hypotheses, baseline=baseline, **asdict(measure)), flush=True)
