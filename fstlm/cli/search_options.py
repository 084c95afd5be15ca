"""The options of the lattice search, which `rescore`, `tune` and `explain` share."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

import fstlm
from fstlm.cli import options
from fstlm.cli.console import log
from fstlm.cli.decoding import Decoding, Listening
from fstlm.cli.options import Input
from fstlm.cli.parallel_options import Spread
from fstlm.errors import InputError
from fstlm.scorers.unknown import check_unknown_rule
from fstlm.search.defaults import BEAM, WIDTH

if TYPE_CHECKING:
    from fstlm.lattice.lattice import Lattice
    from fstlm.pipeline.decoder import Decoder
    from fstlm.pipeline.rescorer import Rescorer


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

    @property
    def goes_by_place(self) -> bool:
        """Whether what a lattice is given may depend on those before it."""
        return bool(self.source or self.audio or self.context or self.previous)

    def read(self, given: Input) -> Iterator["Lattice"]:
        from fstlm.pipeline.inputs import with_contexts, with_recordings, with_sources

        weights = given.given_weights()
        lattices = with_sources(given.read(), self.source) if self.source else given.read()
        lattices = with_recordings(lattices, self.audio) if self.audio else lattices
        return with_contexts(lattices, self.prompt, self.context, self.previous, weights)

    def rescorer(self, weights: dict[str, float], spread: Spread) -> "Rescorer":
        from fstlm.parallel.threads import limit_tensorflow_threads

        if self.method != "both":
            limit_tensorflow_threads()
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
            jobs=spread.jobs,
            scheduler=spread.scheduler,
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
