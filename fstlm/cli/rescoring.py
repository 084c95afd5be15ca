"""Commands that rescore lattices, tune the weights for that, and evaluate the result."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import fstlm
from fstlm.cli import options
from fstlm.cli.command import refuse_if_given, warn_if_given
from fstlm.cli.console import exit_if_any_failed, with_progress
from fstlm.cli.decoding import SpeechOptions
from fstlm.cli.help_layout import Section
from fstlm.cli.lattice_options import LatticeInput, OptionalLatticeInput
from fstlm.cli.output_formats import decision_format, lattices_by_name
from fstlm.cli.parallel_options import ParallelOptions, ShardOption, read_shard
from fstlm.cli.reporting import write_page_after, write_report_after
from fstlm.cli.search_options import SearchOptions, TuningSearchOptions
from fstlm.cli.transcriber_options import ATTENTION_OPTIONS, CtcOptions
from fstlm.errors import InputError
from fstlm.files import read_lines, writing
from fstlm.search.defaults import LATTICE_BEAM

if TYPE_CHECKING:
    from fstlm.lattice.lattice import Lattice
    from fstlm.metrics.evaluation import References
    from fstlm.pipeline.decoder import Decoder
    from fstlm.pipeline.rescorer import Rescorer
    from fstlm.pipeline.transcriber import Transcriber


@dataclass(frozen=True)
class MetricOptions:
    """The references, and the metric to compare with them by. Journals store the fields by name."""

    references: Annotated[
        list[str],
        Section.EVALUATION.option(
            metavar="TEXT",
            help=f"The references: {options.TEXT_LAYOUTS}. Repeat it for several per sentence.",
        ),
    ]
    metric: Annotated[
        str, Section.EVALUATION.option(metavar="NAME", help="The metric: bleu or wer.")
    ] = "bleu"
    lowercase: options.Lowercase = False
    tokenise: Annotated[
        str,
        Section.EVALUATION.option(
            metavar="NAME", help="sacreBLEU's tokeniser, for BLEU: none, 13a, intl, char or zh."
        ),
    ] = "none"
    keyed: options.Keyed = None
    subset: options.Subset = False


@dataclass(frozen=True)
class PageMetricOptions(MetricOptions):
    """The metric of `rescore --html`, for which references are optional."""

    references: Annotated[
        list[str] | None,
        Section.EVALUATION.option(
            metavar="TEXT",
            help="The references, so that the --html page shows the metric before and after. May "
            "be repeated.",
        ),
    ] = None  # type: ignore[assignment]


@dataclass(frozen=True)
class DecisionOptions:
    """MBR decoding and word confidences. Journals store the fields by name."""

    mbr: Annotated[
        str | None,
        Section.DECISION.option(
            metavar="METRIC",
            help="Choose among the 100 best hypotheses by minimum Bayes risk, under wer or bleu.",
        ),
    ] = None
    confidences: Annotated[
        bool,
        Section.DECISION.option(
            "--confidences", help="Write each word's confidence, in jsonl or ctm output."
        ),
    ] = False
    sharpness: Annotated[
        float,
        Section.DECISION.option(
            metavar="X",
            help="The posterior scale for --mbr and --confidences. A larger one puts more "
            "probability on the best path.",
        ),
    ] = 1.0


def rescore(
    inputs: LatticeInput,
    search: SearchOptions,
    decision: DecisionOptions,
    parallel: ParallelOptions,
    evaluation: PageMetricOptions,
    output: options.Output = "-",
    output_format: Annotated[
        str | None,
        Section.OUTPUT.option(
            metavar="NAME",
            help=f"The hypotheses' format: {options.HYPOTHESIS_FORMATS}.",
            show_default=f"{options.BY_NAME} text; nbest with --top, jsonl with --confidences",
        ),
    ] = None,
    top: options.Top = None,
    to: Annotated[
        str | None,
        Section.OUTPUT.option(
            metavar="FORMAT",
            help=f"Write the rescored lattices instead of hypotheses: {options.LATTICE_FORMATS}.",
        ),
    ] = None,
    lattice_beam: Annotated[
        float,
        Section.OUTPUT.option(
            metavar="X", help="With --to, keep the paths that cost at most X more than the best."
        ),
    ] = LATTICE_BEAM,
    html: Annotated[
        str | None,
        Section.OUTPUT.option(
            metavar="REPORT.html", help="Write a web page that shows each sentence that changed."
        ),
    ] = None,
    report: options.Report = None,
    shard: ShardOption = None,
) -> None:
    r"""Rescore lattices with language models.

    Finds each lattice's best path by the weighted sum of its own costs, the models' costs and a
    word penalty, and writes a line for each lattice, in order. `fstlm tune` finds the weights.

    Examples:
        fstlm rescore lattices.far --model model --weights weights.json -o out.txt

        # With a page that shows what changed
        fstlm rescore lattices.far --model model --weights weights.json \
            --references references.txt --metric wer --html changes.html

        # Kaldi lattices: add an LSTM, and subtract the first pass's n-gram
        fstlm rescore lat.*.gz --symbols words.txt --weight acoustic=0.1 \
            --model nlm=model --model old=trigram.arpa --weight old=-1
    """
    from fstlm.formats.hypotheses import write_results

    wants_hypotheses = top is not None or output_format or decision != DecisionOptions()
    if to and wants_hypotheses:
        raise InputError(
            "--to writes lattices, so it cannot go with --top, --output-format, --mbr, "
            "--confidences or --sharpness"
        )
    if not wants_hypotheses:
        to = to or lattices_by_name(output)
    format = to or decision_format(output, output_format, top, decision.confidences)
    if not to:
        warn_if_given("lattice_beam", reason="without --to; the search's beam is --beam")

    references = None
    if html and evaluation.references:
        first_index, lattices, references = _read_with_references(inputs, search, evaluation, shard)
    elif evaluation != PageMetricOptions():
        raise InputError("a metric needs both --html and --references; `fstlm eval` prints one")
    else:
        needs_positions = search.needs_positions or format == "nbest"
        first_index, lattices = read_shard(
            inputs, shard, search.read, needs_positions=needs_positions
        )

    rescorer = search.make_rescorer(inputs, parallel)
    single_options = {"top": top, "to": to, "lattice_beam": lattice_beam, "shard": shard}
    with (
        rescorer,
        write_report_after(rescorer, report),
        write_page_after(rescorer, html, references) as page,
        parallel.journal(output, inputs, search, decision, **single_options) as journal,
    ):
        rescorer.journal = journal
        lattices = page.record_lattices(lattices)
        if to:
            rescored = rescorer.rescore_lattices(lattices, lattice_beam)
            inputs.write(page.record_answers(rescored), output, to)
        else:
            results = rescorer.rescore(lattices, 1 if top is None else top, **asdict(decision))
            results = with_progress(page.record_answers(results), "lattices", output)
            write_results(results, output, format, first_index, top or 1)


def _read_with_references(
    inputs: LatticeInput, search: SearchOptions, evaluation: MetricOptions, shard_option: str | None
) -> tuple[int, Iterator["Lattice"], "References"]:
    """Read all the lattices to match them with their references, and keep one shard of both.

    Returns:
        The number of lattices before the shard, its lattices, and their references.
    """
    from fstlm.metrics.evaluation import References
    from fstlm.parallel.shards import Shard

    all_lattices = list(search.read(inputs))
    keys = [lattice.key for lattice in all_lattices]
    shard = Shard.parse(shard_option)
    references = References.read(keys, shard.span(len(keys)), **asdict(evaluation))
    first_index, lattices = shard.select_from_stream(all_lattices, len(keys))
    return first_index, lattices, references


def explain(inputs: LatticeInput, search: SearchOptions, key: options.Key = None) -> None:
    r"""Show, word by word, why rescoring chose a path.

    Prints each score of each word of one lattice, for the first pass's best path beside the best
    path after rescoring.

    Examples:
        fstlm explain lattices.far --key cen4-miry-b \
            --model model --weights weights.json
    """
    from fstlm.pipeline.streams import find_lattice
    from fstlm.reports.explain import explain

    lattice = find_lattice(search.read(inputs), key)
    rescorer = search.make_rescorer(inputs, ParallelOptions())
    tables = explain(lattice, rescorer)
    with writing("-") as file:
        file.write(tables.encode())


def tune(
    inputs: OptionalLatticeInput,
    search: TuningSearchOptions,
    evaluation: MetricOptions,
    speech: SpeechOptions,
    ctc_options: CtcOptions,
    parallel: ParallelOptions,
    vary: Annotated[
        list[str] | None,
        Section.TUNING.option(
            metavar="NAME",
            help="Also tune the weight of this score of the lattices, such as acoustic. May be "
            "repeated.",
        ),
    ] = None,
    output: options.Output = "-",
    plot: Annotated[
        str | None,
        Section.OUTPUT.option(
            metavar="PICTURE.png", help="Plot the metric against each weight, as PNG, SVG or PDF."
        ),
    ] = None,
) -> None:
    r"""Tune the models' weights and the word penalty by MERT.

    Optimises BLEU or WER on a development set, starting from any weights that are given, and writes
    JSON for --weights. Use the search options that you will rescore with.

    With no lattices, it tunes `fstlm transcribe` on --audio, which may also be CTC emissions, or
    `fstlm translate` on --source. --beam is then the beam size, and the defaults of --beam,
    --lm-weight and --frame-shift are those commands'.

    Examples:
        fstlm tune dev.far --model model --references dev-references.txt \
            --metric wer -o my-weights.json

        # An n-gram and an LSTM for the emissions of a CTC model
        fstlm tune --audio dev.npz --symbols vocab.json --model ngram=lm.arpa \
            --model lstm=model --references dev.txt --metric wer -o weights.json

        # Shallow fusion of a translation model and a language model
        fstlm tune --source dev.en --model nmt --model lm --references dev.de \
            -o fusion.json
    """
    from fstlm.formats.recordings import list_recordings
    from fstlm.formats.weights import weights_as_bytes

    _check_tuning_options(inputs, search, speech)
    job = None if inputs.lattices else search.transcription_job(inputs, ctc_options, parallel.jobs)
    if job is None:
        ctc_names = (field.name for field in fields(CtcOptions))
        refuse_if_given(*ctc_names, reason="is for --audio with a CTC model or its emissions")
    if not inputs.lattices:
        parallel_names = ["scheduler", "resume"] if job else ["scheduler", "resume", "jobs"]
        refuse_if_given(*parallel_names, reason="is for lattices, and none are given")

    searcher: Rescorer | Decoder | Transcriber
    dev_set: Any
    with ExitStack() as stack:
        if inputs.lattices:
            searcher = stack.enter_context(search.make_rescorer(inputs, parallel))
            journal = parallel.journal(output, inputs, search, evaluation, vary=vary)
            searcher.journal = stack.enter_context(journal)
            dev_set = search.read(inputs)
            vary = [*(vary or ()), "hotwords"] if search.hotwords else vary
        elif job:
            refuse_if_given(*ATTENTION_OPTIONS, reason="is for a model from `fstlm train --audio`")
            searcher, dev_set = stack.enter_context(job.open())
        else:
            if search.audio:
                dev_set = list_recordings(search.audio)
            else:
                dev_set = read_lines(search.source or "")
            searcher = search.make_decoder(inputs, speech)
        with writing(output) as file:  # opened first, so that a bad path fails at once
            weights = fstlm.tune(
                dev_set, rescorer=searcher, vary=vary or (), plot=plot, **asdict(evaluation)
            )
            file.write(weights_as_bytes(weights))
    exit_if_any_failed(searcher.report)


def _check_tuning_options(
    inputs: LatticeInput, search: SearchOptions, speech: SpeechOptions
) -> None:
    """Refuse a call with nothing to tune on, or with options that do not apply to its input."""
    if not (inputs.lattices or search.source or search.audio):
        raise InputError(
            "tune needs lattices, or --source for `translate`, or --audio for `transcribe`"
        )
    if speech != SpeechOptions() and (inputs.lattices or not search.audio):
        raise InputError(
            "--temperature, --end-margin, --coverage-threshold and --no-ctc are for --audio with "
            "no lattices"
        )
    if not search.model and (inputs.lattices or not search.audio):
        raise InputError("tune needs a --model, unless --audio gives it CTC emissions")


def evaluate(
    hypotheses: Annotated[
        str,
        Argument(
            metavar="HYPOTHESES", help=f"The output to score: {options.TEXT_LAYOUTS}; - for stdin."
        ),
    ],
    evaluation: MetricOptions,
    baseline: Annotated[
        str | None,
        Section.EVALUATION.option(
            metavar="HYPOTHESES",
            help="Another system's output. Adds the p-value of the gain over it, by paired "
            "bootstrap resampling.",
        ),
    ] = None,
) -> None:
    r"""Print the BLEU or WER of hypotheses.

    Lines are matched by utterance id if both files have ids, and otherwise in order.

    Examples:
        fstlm eval rescored.txt --references references.txt --metric wer

        # Is it significantly better than the first pass?
        fstlm best lattices.far -o first-pass.txt
        fstlm eval rescored.txt --references references.txt --metric wer \
            --baseline first-pass.txt
    """
    print(fstlm.evaluate(hypotheses, baseline=baseline, **asdict(evaluation)), flush=True)
