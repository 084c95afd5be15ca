"""Commands that rescore lattices, tune the weights for that, and measure the result."""

import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted, finish, log
from fstlm.cli.options import Input, Output
from fstlm.errors import InputError
from fstlm.files import json_bytes, writing
from fstlm.scorers.unknown import UNKNOWN_COST, check_unknown_rule
from fstlm.search.defaults import BEAM, LATTICE_BEAM, MEMORY

if TYPE_CHECKING:
    from fstlm.pipeline.rescoring import Rescorer


@dataclass(frozen=True)
class Search:
    """A model, and how to search with it."""

    model: options.Models
    lm_weight: Annotated[
        float | None, Option(metavar="X", help="The model's weight; by default 1.")
    ] = None
    word_penalty: Annotated[float | None, Option(metavar="X", help="The cost of each word.")] = None
    method: Annotated[str, Option(metavar="NAME", help="fst, online, or both to compare them.")] = (
        "fst"
    )
    beam: Annotated[
        float, Option(metavar="X", help="From 0, the fastest, to inf, which is exact.")
    ] = BEAM
    nbest: Annotated[
        int | None, Option(metavar="N", help="Rescore the N best strings, and do not search.")
    ] = None
    unknown: options.Unknown = f"{UNKNOWN_COST:g}"
    memory: Annotated[float, Option(metavar="MB", help="For the model's states.")] = MEMORY

    def rescorer(self, weights: dict[str, float]) -> "Rescorer":
        from fstlm.formats.weights import checked_weights
        from fstlm.lattice.graph import WORDS

        rescorer = fstlm.Rescorer(
            options.named_models(self.model),
            weights,
            method=self.method,
            beam=self.beam,
            nbest=self.nbest,
            unknown=check_unknown_rule(self.unknown),
            memory=self.memory,
        )
        flags = {rescorer.name: self.lm_weight, WORDS: self.word_penalty}
        rescorer.weights |= checked_weights({name: x for name, x in flags.items() if x is not None})
        return rescorer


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


def rescore(
    given: Input,
    search: Search,
    top: Annotated[
        int | None, Option(metavar="N", help="Write the N best results, as a Moses n-best list.")
    ] = None,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="Write the rescored lattices, as `convert` does.")
    ] = None,
    lattice_beam: Annotated[
        float, Option(metavar="X", help="With --to, keep paths within X of the best.")
    ] = LATTICE_BEAM,
    report: Annotated[
        str | None, Option(metavar="REPORT.json", help="Where to write counts and times.")
    ] = None,
    output_format: options.OutputFormat = None,
    output: Output = "-",
) -> None:
    """Find each lattice's best words by its own costs and a language model's."""
    from fstlm.formats.hypotheses import write_results

    if to and (top or output_format):
        raise InputError("--to writes lattices, so it cannot go with --top or --output-format")
    rescorer = search.rescorer(given.given_weights())
    with writing(report or os.devnull) as report_file:  # a wrong path is found before the search
        if to:
            given.write(rescorer.rescore_lattices(given.read(), lattice_beam), output, to)
        else:
            results = rescorer.rescore(given.read(), 1 if top is None else top)
            format = output_format or ("nbest" if top else "text")
            write_results(counted(results, "lattices", output), output, format)
        report_file.write(json_bytes(rescorer.report.summary() | {"weights": rescorer.weights}))
    for line in rescorer.report.lines():
        log.info("%s", line)
    finish(rescorer.report)


def explain(
    given: Input,
    search: Search,
    key: options.Key = None,
) -> None:
    """Show each word's costs, for the first pass's choice and the winner."""
    from fstlm.pipeline.explaining import explain
    from fstlm.pipeline.streams import find

    tables = explain(find(given.read(), key), search.rescorer(given.given_weights()))
    with writing("-") as file:
        file.write(tables.encode())


def tune(given: Input, search: Search, measure: Measure, output: Output = "-") -> None:
    """Find the model's weight and the word penalty, starting from any that are given."""
    from fstlm.formats.weights import write_weights

    rescorer = search.rescorer(given.given_weights())
    write_weights(fstlm.tune(given.read(), rescorer=rescorer, **asdict(measure)), output)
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
