"""The options of `fstlm train`, in groups that become the arguments of `fstlm.train`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import fstlm
from fstlm.cli.help_layout import Section
from fstlm.errors import InputError
from fstlm.training.settings import PRESETS

SHAPE_SETTINGS = ("layers", "cells", "embedding")  # deep fusion takes these from --init


def _preset_defaults(setting: str) -> str:
    """Describe a setting's default: its value in the `small` preset, and in those that differ."""
    values = {name: getattr(preset, setting) for name, preset in PRESETS.items()}
    if setting in SHAPE_SETTINGS:
        del values["fusion"]
    usual = values["small"]
    exceptions = [f"{name} {value}" for name, value in values.items() if value != usual]
    return f"{usual}; by preset: {', '.join(exceptions)}" if exceptions else str(usual)


@dataclass(frozen=True)
class TrainingData:
    """The validation text, and the sources or recordings that go with the training text."""

    valid: Annotated[
        str | None,
        Section.INPUT.option(
            metavar="TEXT",
            help="Validation text. The epoch with the lowest perplexity on it is the one saved.",
        ),
    ] = None
    source: Annotated[
        list[str] | None,
        Section.INPUT.option(
            metavar="TEXT",
            help="Train a translation model: the source side of the training text, line for line. "
            "May be repeated.",
        ),
    ] = None
    valid_source: Annotated[
        str | None, Section.INPUT.option(metavar="TEXT", help="The source side of --valid.")
    ] = None
    audio: Annotated[
        list[str] | None,
        Section.INPUT.option(
            metavar="WAV.scp",
            help="Train a speech model: the recordings of the training and validation texts, whose "
            "lines then start with utterance ids. May be repeated.",
        ),
    ] = None


@dataclass(frozen=True)
class StartingPoint:
    """The encodings and the existing models that training starts from."""

    encoding: Annotated[
        str | None,
        Section.ENCODING.option(
            "--encoding",
            metavar="ENCODING",
            help="The subword encoding: a folder from `fstlm learn`, a model's folder, or a "
            "subword-nmt, fastBPE or SentencePiece file. Required without --init.",
        ),
    ] = None
    source_encoding: Annotated[
        str | None,
        Section.ENCODING.option(
            metavar="ENCODING",
            help="The encoding of a translation model's source side.",
            show_default="that of --init, else --encoding",
        ),
    ] = None
    init: Annotated[
        str | None,
        Section.MODELS.option(
            metavar="MODEL",
            help="Fine-tune this model. It keeps its encoding, size and direction, and by default "
            "its objective and smoothing.",
        ),
    ] = None
    fuse: Annotated[
        str | None,
        Section.MODELS.option(
            metavar="MODEL",
            help="Join this LSTM language model to the translation model of --init by deep fusion.",
        ),
    ] = None

    def load(self) -> dict[str, Any]:
        """Load the encodings and models, and return them by the names of `fstlm.train`."""
        encoding_path = self.encoding or self.init
        if encoding_path is None:
            raise InputError("train needs --encoding, or a model to fine-tune with --init")
        loaded: dict[str, Any] = {}
        if self.init:
            loaded["init"] = fstlm.Model.load(self.init)
        if self.fuse:
            loaded["fuse"] = fstlm.Model.load(self.fuse)
        if self.source_encoding:
            loaded["source_encoding"] = fstlm.Encoding.load(self.source_encoding)
        loaded["encoding"] = fstlm.Encoding.load(encoding_path)
        return loaded


@dataclass(frozen=True)
class Hyperparameters:
    """A preset, and changes to its settings."""

    preset: Annotated[
        str | None,
        Section.NETWORK.option(
            metavar="NAME",
            help="The set of defaults for the network and its training: small or thesis (a large "
            "LSTM) for a language model, or translation, fusion or speech.",
            show_default="small; translation with --source, fusion with --fuse, "
            "speech with --audio",
        ),
    ] = None
    layers: Annotated[
        int | None,
        Section.NETWORK.option(
            metavar="N",
            help="The number of recurrent layers: in the encoder, if the model has one.",
            show_default=_preset_defaults("layers"),
        ),
    ] = None
    cells: Annotated[
        int | None,
        Section.NETWORK.option(
            metavar="N",
            help="The hidden size of each recurrent layer.",
            show_default=_preset_defaults("cells"),
        ),
    ] = None
    embedding: Annotated[
        int | None,
        Section.NETWORK.option(
            metavar="N", help="The embedding size.", show_default=_preset_defaults("embedding")
        ),
    ] = None
    backward: Annotated[
        bool, Section.NETWORK.option("--backward", help="Train a right-to-left model.")
    ] = False
    epochs: Annotated[
        int | None,
        Section.TRAINING.option(
            metavar="N",
            help="The number of passes over the training text.",
            show_default=_preset_defaults("epochs"),
        ),
    ] = None
    batch: Annotated[
        int | None,
        Section.TRAINING.option(
            metavar="N",
            help="The batch size, in sequences.",
            show_default=_preset_defaults("batch"),
        ),
    ] = None
    rate: Annotated[
        float | None,
        Section.TRAINING.option(
            metavar="X", help="The peak learning rate.", show_default=_preset_defaults("rate")
        ),
    ] = None
    dropout: Annotated[
        float | None,
        Section.TRAINING.option(
            metavar="X", help="The dropout probability.", show_default=_preset_defaults("dropout")
        ),
    ] = None
    objective: Annotated[
        str | None,
        Section.TRAINING.option(
            metavar="NAME",
            help="The loss: softmax; importance, blackout or nce, which sample a large vocabulary; "
            "or self-normalised. The last two allow `fstlm rescore --unnormalised`.",
            show_default=_preset_defaults("objective"),
        ),
    ] = None
    samples: Annotated[
        int | None,
        Section.TRAINING.option(
            metavar="N",
            help="The number of negative samples, for a sampled objective.",
            show_default=_preset_defaults("samples"),
        ),
    ] = None
    smoothing: Annotated[
        str | None,
        Section.TRAINING.option(
            metavar="NAME",
            help="Label smoothing: none, uniform, unigram or temporal.",
            show_default=_preset_defaults("smoothing"),
        ),
    ] = None
    ctc: Annotated[
        float | None,
        Section.TRAINING.option(
            metavar="X",
            help="The weight of CTC in a speech model's joint CTC and attention loss.",
            show_default=str(PRESETS["speech"].ctc),
        ),
    ] = None
    in_order: Annotated[
        bool,
        Section.TRAINING.option(
            "--in-order",
            help="Keep the sentences in order and carry the LSTM's state across them, so that the "
            "model learns to use context.",
        ),
    ] = False
    seed: Annotated[
        int,
        Section.TRAINING.option(
            metavar="N", help="The random seed. The same seed gives the same model."
        ),
    ] = 0
    mixed_precision: Annotated[
        bool,
        Section.HARDWARE.option(
            "--mixed-precision",
            help="Multiply matrices in bfloat16, which is faster on hardware that supports it.",
        ),
    ] = False

    def specified(self) -> dict[str, Any]:
        """Return the settings that the command line gives, so that the others keep their defaults.

        A flag that is off counts as not given. A value of 0, as for --dropout, counts as given.
        """
        settings = asdict(self).items()
        return {name: value for name, value in settings if value is not None and value is not False}
