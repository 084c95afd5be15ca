"""The settings of a training run, and their presets."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from fstlm.errors import InputError

SELF_NORMALISING = ("nce", "self-normalised")  # the objectives that keep ln Z near 0
SAMPLED_OBJECTIVES = ("importance", "blackout", "nce")
CHOICES = {
    "optimiser": ("adam", "adagrad"),
    "objective": ("softmax", "importance", "blackout", *SELF_NORMALISING),
    "smoothing": ("none", "uniform", "unigram", "temporal"),
}
MAX_SAMPLES = 100_000
WARM_UP = 0.02  # the fraction of a run over which the learning rate rises
POSITIVE_SETTINGS = (
    "layers",
    "cells",
    "embedding",
    "rate",
    "clip",
    "batch",
    "steps",
    "epochs",
    "samples",
)


@dataclass(frozen=True)
class Settings:
    """The network's size and how it is trained. The defaults are the `small` preset.

    The fields are keyword arguments of `train`, and are stored in `model.json` by these names.

    Attributes:
        layers: the number of recurrent layers; for MT and ASR, in the encoder.
        cells: the width of a recurrent layer.
        embedding: the width of a unit's embedding.
        tied: whether the softmax uses the embedding as its weight matrix.
        dropout: the dropout rate on the non-recurrent connections.
        optimiser: `adam` or `adagrad`.
        rate: the learning rate; with `decay`, its peak.
        decay: whether the rate warms up over the first 2% of the run, then falls linearly to 0.
        clip: the largest gradient norm, for the loss summed over steps and averaged over rows.
        batch: the number of rows in an update.
        steps: the number of units that a language model's gradient is propagated back through.
        epochs: the number of passes over the training text.
        seed: fixes the initial parameters, the order of the data and the dropout.
        backward: whether each sentence's words are read from the last to the first.
        in_order: whether sentences keep their order, so that each has the earlier ones as context.
        objective: `softmax`, `importance`, `blackout`, `nce` or `self-normalised`.
        samples: the number of units that a sampled objective contrasts each target with.
        smoothing: label smoothing: `none`, `uniform`, `unigram` or `temporal`. A sampled objective
            ignores it.
        ctc: the weight of the CTC loss in an ASR model's loss. The decoder's loss has the rest.
        augment: whether audio is augmented by speed perturbation and SpecAugment.
        unigram_bias: whether the output biases start as the units' log frequencies. With any
            objective but `softmax`, they always do.
        mixed_precision: whether matrices are multiplied in bfloat16 in training.
    """

    layers: int = 1
    cells: int = 512
    embedding: int = 256
    tied: bool = True
    dropout: float = 0.15
    optimiser: Literal["adam", "adagrad"] = "adam"
    rate: float = 0.004
    decay: bool = True
    clip: float = 5.0
    batch: int = 128
    steps: int = 16
    epochs: int = 4
    seed: int = 0
    backward: bool = False
    in_order: bool = False
    objective: str = "softmax"
    samples: int = 1024
    smoothing: str = "none"
    ctc: float = 0.0
    augment: bool = False
    unigram_bias: bool = False
    mixed_precision: bool = False

    def __post_init__(self) -> None:
        for name in POSITIVE_SETTINGS:
            value = getattr(self, name)
            if not value > 0:
                raise InputError(f"{name} must be above 0, not {value}")
        if self.samples > MAX_SAMPLES:
            raise InputError(f"samples must be at most {MAX_SAMPLES}, not {self.samples}")
        for name in ("dropout", "ctc"):
            value = getattr(self, name)
            if not 0 <= value < 1:
                raise InputError(f"{name} must be at least 0 and below 1, not {value}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"seed must be from 0 to {2**31 - 1}, not {self.seed}")
        if self.backward and self.in_order:
            raise InputError("a backward model reads no context, so it has no use for --in-order")
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value not in choices:
                raise InputError(f"no {name} is called {value!r}; choose {', '.join(choices)}")

    def rate_at(self, progress: float) -> float:
        """Return the learning rate when the fraction `progress` of the run is done."""
        if not self.decay:
            return self.rate
        return self.rate * min(progress / WARM_UP, 1 - progress)


TRANSLATION = Settings(
    cells=256,
    embedding=192,
    dropout=0.3,
    rate=0.002,
    batch=64,
    epochs=20,
    smoothing="uniform",
    unigram_bias=True,
)
PRESETS = {
    "small": Settings(),
    "thesis": Settings(
        layers=3,
        cells=1024,
        embedding=1024,
        tied=False,
        dropout=0.5,
        optimiser="adagrad",
        rate=0.2,
        decay=False,
        clip=1.0,
        batch=256,
        steps=20,
    ),
    "translation": TRANSLATION,
    "fusion": replace(TRANSLATION, rate=0.0005, epochs=3),
    "speech": Settings(
        layers=3,
        cells=128,
        embedding=32,
        tied=False,
        dropout=0.2,
        rate=0.002,
        batch=16,
        epochs=60,
        smoothing="unigram",
        ctc=0.5,
        augment=True,
        unigram_bias=True,
    ),
}


def preset_settings(preset: str, changes: dict[str, Any]) -> Settings:
    """Return a preset with some settings changed. Raise InputError for an unknown name."""
    if preset not in PRESETS:
        raise InputError(f"no preset is called {preset!r}; choose {', '.join(PRESETS)}")
    names = [field.name for field in fields(Settings)]
    unknown = changes.keys() - names
    if unknown:
        raise InputError(f"no setting is called {min(unknown)!r}; choose from {', '.join(names)}")
    return replace(PRESETS[preset], **changes)
