"""Commands on lattices that need no model."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted, finish, log
from fstlm.cli.options import Input, Output, OutputFormat
from fstlm.files import writing


def best(given: Input, output_format: OutputFormat = "text", output: Output = "-") -> None:
    """Write each lattice's best words by its own costs."""
    nbest(given, 1, output_format, output)


def nbest(
    given: Input,
    n: Annotated[int, Option("-n", metavar="N", min=1, help="How many distinct strings.")],
    output_format: OutputFormat = "nbest",
    output: Output = "-",
) -> None:
    """Write each lattice's N best strings, as a Moses n-best list."""
    from fstlm.formats.hypotheses import write_results
    from fstlm.pipeline.first_pass import best_results
    from fstlm.pipeline.streams import LatticeCounts

    counts = LatticeCounts()
    results = best_results(given.weighed(), n, counts)
    write_results(counted(results, "lattices", output), output, str(output_format))
    finish(counts)


def convert(given: Input, to: options.To, output: Output) -> None:
    """Write lattices in another format."""
    from fstlm.pipeline.streams import LatticeCounts

    counts = LatticeCounts()
    given.write(map(counts.count, given.weighed()), output, to)
    finish(counts)


def prune(
    given: Input,
    beam: Annotated[float, Option(metavar="X", help="Keep the paths within X of the best.")],
    output: Output,
    to: options.To = "far",
) -> None:
    """Write lattices without their dearer paths."""
    from fstlm.lattice.prune import check_beam
    from fstlm.pipeline.streams import LatticeCounts, transform

    check_beam(beam, "--beam")
    counts = LatticeCounts()
    given.write(
        transform(given.weighed(), partial(fstlm.Lattice.prune, beam=beam), counts),
        output,
        to,
    )
    finish(counts)


def posteriors(given: Input, output: Output = "-") -> None:
    """Write each word arc's key, states, word, posterior and times."""
    from fstlm.pipeline.first_pass import posterior_lines
    from fstlm.pipeline.streams import LatticeCounts

    counts = LatticeCounts()
    with writing(output) as file:
        file.writelines(posterior_lines(counted(given.weighed(), "lattices", output), counts))
    finish(counts)


def oracle(
    given: Input,
    references: Annotated[str, Option(metavar="TEXT", help="Plain, keyed or trn.")],
    lowercase: options.Lowercase = False,
    keyed: options.Keyed = None,
    output_format: OutputFormat = "text",
    output: Output = "-",
) -> None:
    """Write the paths nearest to the references, and their WER on standard error."""
    from fstlm.formats.hypotheses import write_results
    from fstlm.pipeline.first_pass import oracle_results
    from fstlm.pipeline.streams import LatticeCounts

    counts = LatticeCounts()
    results, wer = oracle_results(given.weighed(), references, lowercase, keyed, counts)
    write_results(results, output, str(output_format))
    log.info("oracle %s", wer)
    finish(counts)


def draw(
    given: Input,
    output: Annotated[
        str, Option("-o", "--output", metavar="PICTURE", help=".svg, .png, .pdf or .dot.")
    ],
    key: options.Key = None,
    arcs: Annotated[int, Option(metavar="N", min=1, help="Prune to so many arcs.")] = 40,
) -> None:
    """Draw a lattice or transducer, with its best path marked."""
    from fstlm.pipeline.streams import find

    fstlm.draw(find(given.weighed(), key), output, arcs=arcs)


def info(
    given: Input,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Say how well it spells the words.")
    ] = None,
    text: Annotated[
        str | None, Option("--text", metavar="TEXT", help="Say what an encoding makes of it.")
    ] = None,
) -> None:
    """Describe lattices, or the folder of an encoding or a model."""
    from fstlm.pipeline.streams import LatticeCounts
    from fstlm.reports import info as describing

    counts, (first, *others) = LatticeCounts(), given.lattices
    encoding = describing.encoding_of(*options.named_models([model]).values()) if model else None
    if not others and Path(first, "model.json").is_file():
        facts = describing.describe_model(fstlm.Model.load(first))
    elif not others and Path(first, "encoding.json").is_file():
        facts = describing.describe_encoding(fstlm.Encoding.load(first))
    else:
        facts = describing.describe_lattices(map(counts.count, given.weighed()), encoding)
    if text:
        facts |= describing.describe_text(text, encoding or fstlm.Encoding.load(first))
    width = max(map(len, facts)) + 2
    with writing("-") as file:
        file.write("".join(f"{name:{width}}{fact}\n" for name, fact in facts.items()).encode())
    finish(counts)
