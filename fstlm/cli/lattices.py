"""Commands on lattices that need no model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import counted, finish
from fstlm.files import writing


def best(
    lattices: options.Lattices,
    symbols: options.Symbols = None,
    weight: options.Weight = None,
    format: options.Format = None,
    output_format: options.OutputFormat = "text",
    output: options.Output = "-",
) -> None:
    """Write each lattice's best words by its own costs."""
    nbest(lattices, 1, symbols, weight, format, output_format, output)


def nbest(
    lattices: options.Lattices,
    n: Annotated[int, Option("-n", metavar="N", min=1, help="How many distinct strings.")],
    symbols: options.Symbols = None,
    weight: options.Weight = None,
    format: options.Format = None,
    output_format: options.OutputFormat = "nbest",
    output: options.Output = "-",
) -> None:
    """Write each lattice's N best strings, as a Moses n-best list."""
    from fstlm.formats.hypotheses import write_results
    from fstlm.pipeline.streams import Tally, first_pass

    tally = Tally()
    results = first_pass(options.open_lattices(lattices, symbols, format, weight), n, tally)
    write_results(counted(results, "lattices", output), output, str(output_format))
    finish(tally)


def convert(
    lattices: options.Lattices,
    to: Annotated[str, Option(metavar="FORMAT", help="far, fst or text.")],
    output: options.Output,
    symbols: options.Symbols = None,
    weight: options.Weight = None,
    format: options.Format = None,
) -> None:
    """Write lattices in another format."""
    from fstlm.pipeline.streams import Tally

    tally = Tally()
    stream = map(tally.count, options.open_lattices(lattices, symbols, format, weight))
    fstlm.write_lattices(counted(stream, "lattices", output), output, to)
    finish(tally)


def draw(
    lattices: options.Lattices,
    output: Annotated[
        str, Option("-o", "--output", metavar="PICTURE", help=".svg, .png, .pdf or .dot.")
    ],
    symbols: options.Symbols = None,
    key: Annotated[
        str | None, Option("--key", metavar="KEY", help="Which lattice; by default the first.")
    ] = None,
    arcs: Annotated[int, Option(metavar="N", min=1, help="Prune to so many arcs.")] = 40,
    weight: options.Weight = None,
    format: options.Format = None,
) -> None:
    """Draw a word lattice, subword lattice or transducer, with its best path marked."""
    from fstlm.pipeline.streams import find

    lattice = find(options.open_lattices(lattices, symbols, format, weight), key)
    fstlm.draw(lattice, output, arcs=arcs)


def info(
    paths: Annotated[list[str], Argument(metavar="LATTICES...|ENCODING|MODEL")],
    symbols: options.Symbols = None,
    format: options.Format = None,
) -> None:
    """Describe lattices, an encoding or a model."""
    from fstlm.pipeline import describing
    from fstlm.pipeline.streams import Tally

    tally = Tally()
    if len(paths) == 1 and Path(paths[0], "model.json").is_file():
        facts = describing.describe_model(fstlm.Model.load(paths[0]))
    elif len(paths) == 1 and Path(paths[0], "encoding.json").is_file():
        facts = describing.describe_encoding(fstlm.Encoding.load(paths[0]))
    else:
        stream = map(tally.count, options.open_lattices(paths, symbols, format))
        facts = describing.describe_lattices(stream)
    width = max(map(len, facts)) + 2
    with writing("-") as file:
        file.write("".join(f"{name:{width}}{fact}\n" for name, fact in facts.items()).encode())
    finish(tally)
