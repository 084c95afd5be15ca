"""Which network is trained, and what it starts from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fstlm.encoding.encoding import Encoding
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats
from fstlm.networks.shape import LSTMShape, Shape, SpeechShape, TranslationShape
from fstlm.scorers.model import Model
from fstlm.scorers.trained import Arrays
from fstlm.training.settings import Settings, preset_settings

SIZES = "embedding", "cells", "layers", "tied"
# From a model to go on from, unless they are given.
KEPT_SETTINGS = {"objective", "samples", "in_order", "smoothing", "ctc", "augment"}


@dataclass(frozen=True)
class Design:
    """As `train` describes them. There is a source encoding only for a translation model."""

    encoding: Encoding
    source: Encoding | None
    takes_audio: bool
    init: Model | None
    fuse: Model | None

    def __post_init__(self) -> None:
        if init := self.init:
            for flag, kind in {"--source": "translation", "--audio": "speech"}.items():
                if (init.shape.kind == kind) != (self.kind == kind):
                    use = "has no use for" if self.kind == kind else "needs"
                    raise InputError(f"the model to go on from {use} {flag}")
            own = init.encoding, getattr(init.source, "encoding", None)
            for one, other in zip(own, (self.encoding, self.source), strict=True):
                if one and other and one.fingerprint != other.fingerprint:
                    raise InputError("the model to go on from has another encoding")
        if fuse := self.fuse:
            if not init or getattr(init.shape, "lm", None):
                raise InputError("--fuse needs --init, with a translation model that has no LM yet")
            same = fuse.encoding.fingerprint == self.encoding.fingerprint
            if fuse.source or not same or fuse.backward != init.backward:
                raise InputError(
                    "--fuse takes a language model with the translation model's encoding and "
                    "direction; train one with --encoding and that model's folder"
                )

    @property
    def kind(self) -> str:
        return "speech" if self.takes_audio else "translation" if self.source else "lstm"

    def settings(self, preset: str | None, changes: dict[str, Any]) -> Settings:
        if init := self.init:
            fixed = {name: getattr(init.shape, name) for name in SIZES} | {
                "backward": init.backward
            }
            for name, own in fixed.items():
                if changes.get(name, own) != own:
                    raise InputError(
                        f"the model to go on from has {name} {own}, not {changes[name]}"
                    )
            habits = {name: init.training[name] for name in init.training.keys() & KEPT_SETTINGS}
            changes = habits | changes | fixed
        if self.kind != "lstm" and changes.get("in_order"):
            raise InputError(
                f"a {self.kind} model reads no context, so it has no use for --in-order"
            )
        if changes.get("ctc") and not self.takes_audio:
            raise InputError("--ctc is for a speech model, which needs --audio")
        usual = "fusion" if self.fuse else "small" if self.kind == "lstm" else self.kind
        chosen = preset_settings(preset or usual, changes)
        if self.takes_audio and (chosen.layers < SpeechShape.halvings or chosen.backward):
            raise InputError("a speech model needs 2 or more --layers, and cannot be --backward")
        return chosen if self.takes_audio else replace(chosen, ctc=0.0)

    def shape(self, settings: Settings) -> Shape:
        if self.init:
            fused: dict[str, Any] = {"lm": self.fuse.shape} if self.fuse else {}
            return replace(self.init.shape, **fused)
        sizes = {name: getattr(settings, name) for name in SIZES}
        sizes["units"] = len(self.encoding.units)
        if self.source:
            return TranslationShape(**sizes, source_units=len(self.source.units))
        return SpeechShape(**sizes | {"tied": False}) if self.takes_audio else LSTMShape(**sizes)

    def parameters(self, shape: Shape, settings: Settings, frequencies: Floats) -> Arrays:
        if self.init and self.fuse and isinstance(shape, TranslationShape):
            return shape.fused_parameters(self.init.parameters, self.fuse.parameters)
        if self.init:
            return self.init.parameters
        parameters = shape.initial_parameters(settings.seed)
        if settings.unigram_bias or settings.objective != "softmax":
            parameters["output_bias"] = np.log(frequencies).astype(np.float32)
        return parameters
