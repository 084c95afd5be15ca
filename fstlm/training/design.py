"""Which network is trained, and what it starts from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fstlm.encoding.encoding import Encoding
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats
from fstlm.networks.shape import LSTMShape, Shape, TranslationShape
from fstlm.scorers.model import Arrays, Model
from fstlm.training.settings import Settings, preset_settings

SIZES = "embedding", "cells", "layers", "tied"
KEPT_SETTINGS = {"objective", "samples", "in_order"}  # from a model to go on from, unless given


@dataclass(frozen=True)
class Design:
    """As `train` describes them. There is a source encoding only for a translation model."""

    encoding: Encoding
    source: Encoding | None
    init: Model | None
    fuse: Model | None

    def __post_init__(self) -> None:
        if init := self.init:
            if bool(init.source) != bool(self.source):
                use = "needs" if init.source else "has no use for"
                raise InputError(f"the model to go on from {use} --source")
            own = init.encoding, init.source.encoding if init.source else None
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
        if self.source and changes.get("in_order"):
            raise InputError(
                "a translation model reads no context, so it has no use for --in-order"
            )
        usual = "fusion" if self.fuse else "translation" if self.source else "small"
        return preset_settings(preset or usual, changes)

    def shape(self, settings: Settings) -> Shape:
        if self.init:
            fused: dict[str, Any] = {"lm": self.fuse.shape} if self.fuse else {}
            return replace(self.init.shape, **fused)
        sizes = {name: getattr(settings, name) for name in SIZES}
        sizes["units"] = len(self.encoding.units)
        if self.source:
            return TranslationShape(**sizes, source_units=len(self.source.units))
        return LSTMShape(**sizes)

    def parameters(self, shape: Shape, settings: Settings, frequencies: Floats) -> Arrays:
        if self.init and self.fuse and isinstance(shape, TranslationShape):
            return shape.fused_parameters(self.init.parameters, self.fuse.parameters)
        if self.init:
            return self.init.parameters
        parameters = shape.initial_parameters(settings.seed)
        if settings.unigram_bias or settings.objective != "softmax":
            parameters["output_bias"] = np.log(frequencies).astype(np.float32)
        return parameters
