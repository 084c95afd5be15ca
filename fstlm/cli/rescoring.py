"""Commands that rescore lattices, tune the weights for that, and measure the result."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted, finish, log
from fstlm.errors import InputError
from fstlm.files import json_bytes, read_lines, writing
from fstlm.scorers.unknown import UNKNOWN_COST
from fstlm.search.defaults import BEAM, LATTICE_BEAM, MEMORY

if TYPE_CHECKING:
    from fstlm.pipeline.rescoring import Rescorer

Method = Annotated[str, Option(metavar="NAME", help="fst, online, or both to compare them.")]
Beam = Annotated[float, Option(metavar="X", help="From 0, the fastest, to inf, which is exact.")]
Nbest = Annotated[
    int | None, Option(metavar="N", help="Rescore the N best strings, and do not search.")
]
Weights = Annotated[str | None, Option(metavar="WEIGHTS.json", help="As `tune` writes them.")]
LmWeight = Annotated[float | None, Option(metavar="X", help="The model's weight; by default 1.")]
WordPenalty = Annotated[float | None, Option(metavar="X", help="The cost of each word.")]
Memory = Annotated[float, Option(metavar="MB", help="For the model's states.")]
References = Annotated[list[str], Option(metavar="TEXT", help="One a line; may be repeated.")]
Metric = Annotated[str, Option(metavar="NAME", help="bleu or wer.")]
Lowercase = Annotated[bool, Option("--lowercase", help="Ignore case.")]
Tokenise = Annotated[str, Option(metavar="NAME", help="One of sacreBLEU's tokenisers.")]


def rescore(
    lattices: options.Lattices,
    model: options.Models,
    symbols: options.Symbols = None,
    method: Method = "fst",
    beam: Beam = BEAM,
    nbest: Nbest = None,
    weights: Weights = None,
    weight: options.Weight = None,
    lm_weight: LmWeight = None,
    word_penalty: WordPenalty = None,
    top: Annotated[
        int | None, Option(metavar="N", help="Write the N best results, as a Moses n-best list.")
    ] = None,
    unknown: options.Unknown = f"{UNKNOWN_COST:g}",
    memory: Memory = MEMORY,
    format: options.Format = None,
    report: Annotated[
        str | None, Option(metavar="REPORT.json", help="Where to write counts and times.")
    ] = None,
    output_format: options.OutputFormat = None,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="Write the rescored lattices, as `convert` does.")
    ] = None,
    lattice_beam: Annotated[
        float, Option(metavar="X", help="With --to, keep paths within X of the best.")
    ] = LATTICE_BEAM,
    output: options.Output = "-",
) -> None:
    """Find each lattice's best words by its own costs and a language model's."""
    from fstlm.formats.hypotheses import write_results

    stream = options.open_lattices(lattices, symbols, format)
    search = {"method": method, "beam": beam, "nbest": nbest, "unknown": unknown, "memory": memory}
    rescorer = _rescorer(model, weights, weight, lm_weight, word_penalty, search)
    if to and (top or output_format):
        raise InputError("--to writes lattices, so it cannot go with --top or --output-format")
    if to:
        rescored = rescorer.rescore_lattices(stream, lattice_beam)
        fstlm.write_lattices(counted(rescored, "lattices", output), output, to)
    else:
        results = counted(rescorer.rescore(stream, 1 if top is None else top), "lattices", output)
        write_results(results, output, output_format or ("nbest" if top else "text"))
    for line in rescorer.report.lines():
        log.info("%s", line)
    if report:
        with writing(report) as file:
            file.write(json_bytes(rescorer.report.summary() | {"weights": rescorer.weights}))
    finish(rescorer.report)


def tune(
    lattices: options.Lattices,
    model: options.Models,
    references: References,
    symbols: options.Symbols = None,
    metric: Metric = "bleu",
    lowercase: Lowercase = False,
    tokenise: Tokenise = "none",
    method: Method = "fst",
    beam: Beam = BEAM,
    nbest: Nbest = None,
    weights: Weights = None,
    weight: options.Weight = None,
    lm_weight: LmWeight = None,
    word_penalty: WordPenalty = None,
    unknown: options.Unknown = f"{UNKNOWN_COST:g}",
    memory: Memory = MEMORY,
    format: options.Format = None,
    output: options.Output = "-",
) -> None:
    """Find the model's weight and the word penalty, starting from any that are given."""
    from fstlm.formats.weights import write_weights

    stream = options.open_lattices(lattices, symbols, format)
    search = {"method": method, "beam": beam, "nbest": nbest, "unknown": unknown, "memory": memory}
    rescorer = _rescorer(model, weights, weight, lm_weight, word_penalty, search)
    tuned = fstlm.tune(stream, references, rescorer, metric, lowercase=lowercase, tokenise=tokenise)
    write_weights(tuned, output)
    finish(rescorer.report)


def evaluate(
    hypotheses: Annotated[str, Argument(metavar="HYPOTHESES", help="One a line.")],
    references: References,
    metric: Metric = "bleu",
    lowercase: Lowercase = False,
    tokenise: Tokenise = "none",
) -> None:
    """Print the BLEU or WER of hypotheses."""
    said = read_lines(hypotheses)
    print(
        fstlm.evaluate(said, references, metric, lowercase=lowercase, tokenise=tokenise), flush=True
    )


def _rescorer(
    models: list[str],
    file: str | None,
    weight: list[str] | None,
    lm_weight: float | None,
    word_penalty: float | None,
    search: dict[str, Any],
) -> "Rescorer":
    from fstlm.formats.weights import checked_weights
    from fstlm.lattice.graph import WORDS

    rescorer = fstlm.Rescorer(options.named_models(models), file, **search)
    flags = {rescorer.name: lm_weight, WORDS: word_penalty}
    rescorer.weights |= options.named_weights(weight)
    rescorer.weights |= checked_weights({name: x for name, x in flags.items() if x is not None})
    return rescorer
