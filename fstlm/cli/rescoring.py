"""Commands that rescore lattices, tune the weights for that, and measure the result."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted, finish
from fstlm.cli.decoding import Listening
from fstlm.cli.options import Input, OptionalInput, Output
from fstlm.cli.parallel_options import ShardOption, Spread, read_shard
from fstlm.cli.reporting import paging, reporting
from fstlm.cli.search_options import Search
from fstlm.errors import InputError
from fstlm.files import read_lines, writing
from fstlm.search.defaults import LATTICE_BEAM

if TYPE_CHECKING:
    from fstlm.pipeline.decoder import Decoder
    from fstlm.pipeline.rescorer import Rescorer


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
class OptionalMeasure(Measure):
    references: Annotated[
        list[str] | None, Option(metavar="TEXT", help="For --html's metric; may be repeated.")
    ] = None  # type: ignore[assignment]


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
    spread: Spread,
    measure: OptionalMeasure,
    top: options.Top = None,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="Write the rescored lattices, as `convert` does.")
    ] = None,
    lattice_beam: Annotated[
        float, Option(metavar="X", help="With --to, keep paths within X of the best.")
    ] = LATTICE_BEAM,
    shard: ShardOption = None,
    report: options.Report = None,
    html: Annotated[
        str | None, Option(metavar="REPORT.html", help="Write a page that shows what changed.")
    ] = None,
    output_format: options.OutputFormat = None,
    output: Output = "-",
) -> None:
    """Find each lattice's best words by its own costs and language models'."""
    from fstlm.formats.hypotheses import write_results
    from fstlm.metrics.evaluation import References
    from fstlm.parallel.shards import Shard

    if to and (top or output_format or decision != Decision()):
        raise InputError(
            "--to writes lattices, so it cannot go with --top, --output-format, --mbr, "
            "--confidences or --sharpness"
        )
    format = output_format or ("jsonl" if decision.confidences else "nbest" if top else "text")
    if decision.confidences and format not in ("jsonl", "ctm"):
        raise InputError(f"--confidences are written as jsonl or ctm, and {format} has no place")
    if measure != OptionalMeasure() and not (html and measure.references):
        raise InputError("a metric needs both --html and --references; `fstlm eval` prints one")
    if html and measure.references:
        everything = list(search.read(given))
        keys = [each.key for each in everything]
        yardstick = References.read(keys, Shard.parse(shard).span(len(keys)), **asdict(measure))
        first, lattices = Shard.parse(shard).of_stream(lambda: everything)
    else:
        yardstick, by_place = None, search.goes_by_place or format == "nbest"
        first, lattices = read_shard(given, shard, search.read, by_place)
    rescorer = search.rescorer(given.given_weights(), spread)
    asked = {"top": top, "to": to, "lattice_beam": lattice_beam, "shard": shard}
    with (
        rescorer,
        reporting(rescorer, report),
        paging(html, rescorer, yardstick) as page,
        spread.journal(output, given, search, decision, **asked) as rescorer.journal,
    ):
        if to:
            rescored = rescorer.rescore_lattices(page.asked(lattices), lattice_beam)
            given.write(page.answered(rescored), output, to)
        else:
            results = rescorer.rescore(
                page.asked(lattices), 1 if top is None else top, **asdict(decision)
            )
            write_results(
                counted(page.answered(results), "lattices", output), output, format, first
            )


def explain(
    given: Input,
    search: Search,
    key: options.Key = None,
) -> None:
    """Show each word's costs, for the first pass's choice and the winner."""
    from fstlm.pipeline.streams import find
    from fstlm.reports.explain import explain

    tables = explain(
        find(search.read(given), key), search.rescorer(given.given_weights(), Spread())
    )
    with writing("-") as file:
        file.write(tables.encode())


def tune(
    given: OptionalInput,
    search: Search,
    measure: Measure,
    listening: Listening,
    spread: Spread,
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
    if spread != Spread() and not given.lattices:
        raise InputError("--jobs, --scheduler and --resume are for lattices, and none are given")
    rescorer: Rescorer | Decoder
    held: Any
    with ExitStack() as stack:
        if given.lattices:
            rescorer = stack.enter_context(search.rescorer(given.given_weights(), spread))
            journal = spread.journal(output, given, search, measure, vary=vary)
            rescorer.journal, held = stack.enter_context(journal), search.read(given)
        else:
            held = (
                read_recordings(search.audio) if search.audio else read_lines(search.source or "")
            )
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
