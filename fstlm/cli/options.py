"""The arguments and options that several commands share."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fstlm
from fstlm.errors import InputError

if TYPE_CHECKING:
    from fstlm.lattice.graph import Lattice

Texts = Annotated[list[str], Argument(metavar="TEXT...", help="One tokenised sentence a line.")]
Lattices = Annotated[
    list[str], Argument(metavar="LATTICES...", help="Files, folders or -, plain or compressed.")
]
Symbols = Annotated[
    str | None, Option(metavar="SYMS", help="The symbol table, if the lattices have no words.")
]
Format = Annotated[
    str | None, Option(metavar="NAME", help="The lattices' format, if the content misleads.")
]
Output = Annotated[str, Option("-o", "--output", metavar="OUT", help="Where to write.")]
OutputFormat = Annotated[str | None, Option(metavar="NAME", help="text, jsonl or nbest.")]
EncodingFolder = Annotated[
    str, Option("--encoding", metavar="ENCODING", help="An encoding's or a model's folder.")
]
Models = Annotated[
    list[str],
    Option("--model", metavar="[NAME=]MODEL", help="A model's folder, and its score's name."),
]
Weight = Annotated[
    list[str] | None, Option(metavar="NAME=X", help="A score's weight; may be repeated.")
]
Unknown = Annotated[
    str, Option(metavar="COST|free", help="What is added for each unit that the model lacks.")
]


def named_weights(assignments: list[str] | None) -> dict[str, float]:
    from fstlm.formats.weights import checked_weights

    weights = {}
    for assignment in assignments or ():
        name, _, number = assignment.rpartition("=")
        try:
            weights[name] = float(number)
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--weight takes NAME=X, as in words=-2, not {assignment!r}")
    return checked_weights(weights)


def named_models(models: list[str]) -> str | dict[str, str]:
    if len(models) > 1:
        raise InputError(f"--model can be given once, not {len(models)} times")
    name, equals, folder = models[0].partition("=")
    return {name: folder} if equals and not Path(models[0]).exists() else models[0]


def open_lattices(
    paths: list[str], symbols: str | None, format: str | None, weight: list[str] | None = None
) -> Iterator["Lattice"]:
    """Every lattice, broken ones too, under the weights given."""
    from fstlm.pipeline.streams import reweigh

    lattices = fstlm.read_lattices(paths, symbols, format=format, keep_going=True)
    return reweigh(lattices, named_weights(weight)) if weight else lattices
