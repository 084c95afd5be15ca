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
    from fstlm.lattice.lattice import Lattice
    from fstlm.scorers.protocol import Scorer

UNNAMED = "-"  # the second model with no name, until it is known what each is
SAME_NAME = "two models are called {!r}; name each, as in --model NAME=MODEL"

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
WeightsFile = Annotated[
    str | None, Option(metavar="WEIGHTS.json", help="Weights, as `tune` writes them.")
]
Weight = Annotated[
    list[str] | None, Option(metavar="NAME=X", help="A score's weight; may be repeated.")
]
LmWeight = Annotated[
    float | None, Option(metavar="X", help="The weight of a lone model, or of the one LM.")
]
WordPenalty = Annotated[float | None, Option(metavar="X", help="The cost of each word.")]
Source = Annotated[
    str | None, Option(metavar="TEXT", help="What is translated, for a model that reads it.")
]
Audio = Annotated[
    str | None, Option(metavar="WAV.scp", help="The recordings, for a model that hears them.")
]
Top = Annotated[
    int | None, Option(metavar="N", help="Write the N best results, as a Moses n-best list.")
]
Report = Annotated[
    str | None, Option(metavar="REPORT.json", help="Where to write counts and times.")
]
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
    weights: WeightsFile = None
    weight: Weight = None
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
        return given_weights(self.weights, self.weight)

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
        from fstlm.pipeline.streams import apply_weights

        weights = self.given_weights()
        return apply_weights(self.read(), weights) if weights else self.read()

    def write(self, lattices: Iterable["Lattice"], output: str, format: str) -> None:
        """Write lattices that came from these, under the same numbers."""
        fstlm.write_lattices(counted(lattices, "lattices", output), output, format, self.table)


@dataclass(frozen=True)
class OptionalInput(Input):
    lattices: Annotated[
        list[str] | None, Argument(metavar="[LATTICES...]", help="Files, folders or -.")
    ] = None  # type: ignore[assignment]


def given_weights(file: str | None, assignments: list[str] | None) -> dict[str, float]:
    """Those of the file, and over them those of the flags."""
    from fstlm.formats.weights import checked_weights, read_weights

    weights = read_weights(file) if file else {}
    for assignment in assignments or ():
        name, _, number = assignment.rpartition("=")
        try:
            weights[name] = float(number)
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--weight takes NAME=X, as in words=-2, not {assignment!r}")
    return checked_weights(weights)


def flag_weights(
    scorers: Mapping[str, "Scorer"], lm_weight: float | None, word_penalty: float | None
) -> dict[str, float]:
    from fstlm.formats.weights import checked_weights
    from fstlm.lattice.graph import WORDS

    models = [name for name, scorer in scorers.items() if not scorer.reads] or list(scorers)
    if lm_weight is not None and len(models) > 1:
        raise InputError("--lm-weight is for a lone model; with several, give --weight NAME=X")
    flags = {models[0]: lm_weight, WORDS: word_penalty}
    return checked_weights({name: weight for name, weight in flags.items() if weight is not None})


def named_models(models: list[str]) -> dict[str, str]:
    """Two with no name are taken, for now, for one that reads a source and a language model."""
    from fstlm.scorers.loading import DEFAULT_MODEL_NAME

    def name_and_place(model: str) -> tuple[str | None, str]:
        parts = None if Path(model).exists() else re.fullmatch("([^=,/:]*)=(.*)", model, re.DOTALL)
        return (parts[1], parts[2]) if parts else (None, model)

    pairs, named = list(map(name_and_place, models)), dict[str, str]()
    spare = [UNNAMED] if [name for name, _ in pairs].count(None) == 2 else []
    for name, place in pairs:
        name = (spare.pop() if spare else DEFAULT_MODEL_NAME) if name is None else name
        if name in named:
            raise InputError(SAME_NAME.format(name))
        named[name] = place
    return named


def named_scorers(models: list[str]) -> dict[str, "Scorer"]:
    from fstlm.scorers import loading

    scorers = loading.named_scorers(named := named_models(models))
    if named.get(UNNAMED) not in models:
        return scorers
    pair = scorers.pop(UNNAMED), scorers.pop(loading.DEFAULT_MODEL_NAME)
    first, second = sorted(pair, key=lambda scorer: not scorer.reads)
    name = loading.SOURCE_MODELS.get(first.reads or "", loading.DEFAULT_MODEL_NAME)
    if second.reads or name in (loading.DEFAULT_MODEL_NAME, *scorers):
        raise InputError(SAME_NAME.format(name))
    return {name: first, loading.DEFAULT_MODEL_NAME: second} | scorers


def check_sources(scorers: Mapping[str, "Scorer"], kind: str, giver: str) -> None:
    """Refuse sources that no model reads."""
    if not any(scorer.reads == kind for scorer in scorers.values()):
        model = {"text": "translation", "audio": "speech"}[kind]
        raise InputError(f"{giver} needs a {model} model, and none is given")
