"""Choosing the network to train: its kind, settings, shape and starting parameters."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fstlm.encoding.encoding import Encoding
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats
from fstlm.networks.shape import LSTMShape, Shape, SpeechShape, TranslationShape
from fstlm.scorers.model import Model
from fstlm.scorers.trained import Arrays
from fstlm.training.settings import SAMPLED_OBJECTIVES, Settings, preset_settings

log = logging.getLogger(__name__)

SHAPE_SETTINGS = "embedding", "cells", "layers", "tied"
# Taken from the `init` model, unless the caller gives them.
INHERITED_SETTINGS = {"objective", "samples", "in_order", "smoothing", "ctc", "augment"}


@dataclass(frozen=True)
class Design:
    """The arguments of `train` that decide which network is trained, checked against each other.

    Attributes:
        encoding: the encoding of the text that the network predicts.
        source_encoding: the encoding of an MT model's source text; None for other models.
        takes_audio: whether the network is an ASR model.
        init: a model to continue training.
        fuse: a language model to fuse into `init`.
    """

    encoding: Encoding
    source_encoding: Encoding | None
    takes_audio: bool
    init: Model | None
    fuse: Model | None

    def __post_init__(self) -> None:
        if self.init:
            self._check_init(self.init)
        if self.fuse:
            self._check_fusion(self.fuse)

    @property
    def kind(self) -> str:
        """The kind of network: `lstm`, `translation` or `speech`."""
        if self.takes_audio:
            return "speech"
        return "translation" if self.source_encoding else "lstm"

    def settings(self, preset: str | None, changes: dict[str, Any]) -> Settings:
        """Return a preset's settings, overridden by those of `init` and then by `changes`.

        Raises:
            InputError: if a setting is invalid, or does not suit this kind of network or `init`.
        """
        requested = changes
        if self.init:
            changes = _with_inherited_settings(self.init, changes)
        if self.kind != "lstm" and changes.get("in_order"):
            raise InputError(
                f"a {self.kind} model reads no context, so it has no use for --in-order"
            )
        if changes.get("ctc") and not self.takes_audio:
            raise InputError("--ctc is for a speech model, which needs --audio")
        if changes.get("tied") and self.takes_audio:
            raise InputError("a speech model's softmax cannot be tied to its embedding")
        settings = preset_settings(preset or self._default_preset(), changes)
        for name, reason in self._unused_settings(settings).items():
            if name in requested:
                log.warning("the setting %s has no effect %s", name, reason)
        if not self.takes_audio:
            return replace(settings, ctc=0.0)
        if settings.layers < SpeechShape.pyramid_layers or settings.backward:
            raise InputError("a speech model needs 2 or more --layers, and cannot be --backward")
        return settings

    def shape(self, settings: Settings) -> Shape:
        """Return the network's sizes: those of `init` if there is one, else from `settings`."""
        if self.init:
            fusion: dict[str, Any] = {"lm": self.fuse.shape} if self.fuse else {}
            return replace(self.init.shape, **fusion)
        sizes = {name: getattr(settings, name) for name in SHAPE_SETTINGS}
        sizes["units"] = len(self.encoding.units)
        if self.source_encoding:
            return TranslationShape(**sizes, source_units=len(self.source_encoding.units))
        if self.takes_audio:
            sizes["tied"] = False
            return SpeechShape(**sizes)
        return LSTMShape(**sizes)

    def initial_parameters(self, shape: Shape, settings: Settings, frequencies: Floats) -> Arrays:
        """Return the parameters to start from: those of `init` and `fuse`, or else random ones.

        `frequencies` are the units' relative frequencies, which may set the output biases.
        """
        if self.init and self.fuse and isinstance(shape, TranslationShape):
            return shape.fused_parameters(self.init.parameters, self.fuse.parameters)
        if self.init:
            return self.init.parameters
        parameters = shape.initial_parameters(settings.seed)
        if settings.unigram_bias or settings.objective != "softmax":
            parameters["output_bias"] = np.log(frequencies).astype(np.float32)
        return parameters

    def _unused_settings(self, settings: Settings) -> dict[str, str]:
        """Return the settings that this run ignores, each with the end of a sentence on why."""
        with_objective = f"with the objective {settings.objective}"
        unused = {}
        if settings.objective not in SAMPLED_OBJECTIVES:
            unused["samples"] = with_objective
        elif settings.smoothing != "none":
            unused["smoothing"] = with_objective
        if settings.augment and not self.takes_audio:
            unused["augment"] = "without audio"
        if self.kind != "lstm":
            unused["steps"] = f"on a {self.kind} model, which is trained on whole sentences"
        if self.init:
            unused["unigram_bias"] = "with --init, whose biases are kept"
        elif settings.objective != "softmax" and not settings.unigram_bias:
            unused["unigram_bias"] = with_objective
        return unused

    def _default_preset(self) -> str:
        if self.fuse:
            return "fusion"
        return "small" if self.kind == "lstm" else self.kind

    def _check_init(self, init: Model) -> None:
        """Raise InputError unless `init` is the same kind of model, with the same encodings."""
        for flag, kind in {"--source": "translation", "--audio": "speech"}.items():
            if init.shape.kind == kind and self.kind != kind:
                raise InputError(f"the --init model is a {kind} model, so it needs {flag}")
            if init.shape.kind != kind and self.kind == kind:
                raise InputError(f"the --init model is not a {kind} model, so leave out {flag}")
        encoding_pairs = [
            (init.encoding, self.encoding),
            (source_encoding_of(init), self.source_encoding),
        ]
        for original, requested in encoding_pairs:
            if original and requested and original.fingerprint != requested.fingerprint:
                raise InputError(
                    "the --init model has another encoding; leave out --encoding and "
                    "--source-encoding to use its own"
                )

    def _check_fusion(self, lm: Model) -> None:
        """Raise InputError unless `lm` is a language model that can be fused into `init`."""
        if not self.init or getattr(self.init.shape, "lm", None):
            raise InputError("--fuse needs --init, with a translation model that has no LM yet")
        same_encoding = lm.encoding.fingerprint == self.encoding.fingerprint
        if lm.source or not same_encoding or lm.backward != self.init.backward:
            raise InputError(
                "--fuse takes a language model with the translation model's encoding and "
                "direction; train one with --encoding and that model's folder"
            )


def source_encoding_of(model: Model | None) -> Encoding | None:
    """Return an MT model's source encoding, or None for anything else."""
    return getattr(model.source, "encoding", None) if model else None


def _with_inherited_settings(init: Model, changes: dict[str, Any]) -> dict[str, Any]:
    """Add the settings that carry over from `init`. Its sizes and direction cannot be changed."""
    fixed = {name: getattr(init.shape, name) for name in SHAPE_SETTINGS}
    fixed["backward"] = init.backward
    for name, value in fixed.items():
        if changes.get(name, value) != value:
            raise InputError(
                f"the --init model has {name} {value}, not {changes[name]}; that cannot be changed"
            )
    inherited = {name: init.training[name] for name in init.training.keys() & INHERITED_SETTINGS}
    return inherited | changes | fixed
