"""The arguments and options that several commands share."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fstlm
from fstlm.cli.console import counted
from fstlm.errors import InputError

if TYPE_CHECKING:
    from fstlm.lattice.graph import Lattice

Texts = Annotated[list[str], Argument(metavar="TEXT...", help="One tokenised sentence a line.")]
Output = Annotated[str, Option("-o", "--output", metavar="OUT", help="Where to write.")]
OutputFormat = Annotated[
    str | None, Option(metavar="NAME", help="text, jsonl, nbest, kaldi, trn or ctm.")
]
To = Annotated[
    str, Option(metavar="FORMAT", help="far, fst, text, kaldi, kaldi-text, slf, plf or nbest.")
]
EncodingFolder = Annotated[
    str, Option("--encoding", metavar="ENCODING", help="An encoding or a model's folder.")
]
Models = Annotated[
    list[str],
    Option(
        "--model",
        metavar="[NAME=]MODEL",
        help="A model's folder, an ARPA file or hf:NAME, and its score's name; may be repeated.",
    ),
]
Unknown = Annotated[
    str | None,
    Option(metavar="COST|free", help="What a unit that a model lacks adds; 20 for an LSTM."),
]
Prompt = Annotated[str | None, Option(metavar="TEXT", help="What the models read first.")]
Key = Annotated[str | None, Option("--key", metavar="KEY", help="Which lattice; else the first.")]
Lowercase = Annotated[bool, Option("--lowercase", help="Ignore case.")]
Keyed = Annotated[
    bool | None, Option("--keyed/--not-keyed", help="Whether lines of text have utterance ids.")
]


@dataclass(frozen=True)
class Input:
    """Lattices, and how to read and weigh them."""

    lattices: Annotated[
        list[str], Argument(metavar="LATTICES...", help="Files, folders or -, plain or compressed.")
    ]
    symbols: Annotated[
        str | None, Option(metavar="SYMS", help="The symbol table, if the lattices have no words.")
    ] = None
    weights: Annotated[
        str | None, Option(metavar="WEIGHTS.json", help="Weights, as `tune` writes them.")
    ] = None
    weight: Annotated[
        list[str] | None, Option(metavar="NAME=X", help="A score's weight; may be repeated.")
    ] = None
    format: Annotated[
        str | None, Option(metavar="NAME", help="The lattices' format, if the content misleads.")
    ] = None
    scores: Annotated[
        str | None,
        Option(metavar="KIND", help="costs, log, log10 or probabilities, if the file cannot say."),
    ] = None
    frame_shift: Annotated[
        float, Option(metavar="SECONDS", help="Between two frames of a Kaldi lattice.")
    ] = 0.01

    @cached_property
    def table(self) -> Mapping[int, str] | None:
        from fstlm.formats.symbol_tables import as_table

        return as_table(self.symbols)

    def given_weights(self) -> dict[str, float]:
        """Those of the file, and over them those of the flags."""
        from fstlm.formats.weights import checked_weights, read_weights

        weights = read_weights(self.weights) if self.weights else {}
        for assignment in self.weight or ():
            name, _, number = assignment.rpartition("=")
            try:
                weights[name] = float(number)
            except ValueError:
                name = ""
            if not name:
                raise InputError(f"--weight takes NAME=X, as in words=-2, not {assignment!r}")
        return checked_weights(weights)

    def read(self) -> Iterator["Lattice"]:
        """Every lattice, broken ones too, with the file's own weights."""
        return fstlm.read_lattices(
            self.lattices,
            self.table,
            format=self.format,
            scores=self.scores,
            frame_shift=self.frame_shift,
            keep_going=True,
        )

    def weighed(self) -> Iterator["Lattice"]:
        from fstlm.pipeline.streams import reweigh

        weights = self.given_weights()
        return reweigh(self.read(), weights) if weights else self.read()

    def write(self, lattices: Iterable["Lattice"], output: str, format: str) -> None:
        """Write lattices that came from these, under the same numbers."""
        fstlm.write_lattices(counted(lattices, "lattices", output), output, format, self.table)


def named_models(models: list[str]) -> dict[str, str]:
    from fstlm.scorers.loading import LONE_MODEL

    named: dict[str, str] = {}
    for model in models:
        parts = None if Path(model).exists() else re.fullmatch("([^=,/:]*)=(.*)", model, re.DOTALL)
        name, place = parts.groups() if parts else (LONE_MODEL, model)
        if name in named:
            raise InputError(f"two models are called {name!r}; name each, as in --model NAME=MODEL")
        named[name] = place
    return named
