"""What can be chosen about a training run."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from fstlm.errors import InputError

SELF_NORMALISING = ("nce", "self-normalised")  # the objectives that keep ln Z near 0
CHOICES = {
    "optimiser": ("adam", "adagrad"),
    "objective": ("softmax", "importance", "blackout", *SELF_NORMALISING),
    "smoothing": ("none", "uniform", "unigram", "temporal"),
}
MAX_SAMPLES = 100_000
POSITIVE = ("layers", "cells", "embedding", "rate", "clip", "batch", "steps", "epochs", "samples")


@dataclass(frozen=True)
class Settings:
    """The network's size and how it is optimised. The defaults are the `small` preset.

    Attributes:
        steps: how many units back-propagation goes back through.
        clip: the largest norm of the gradient of one row's cost over those steps.
        decay: whether the rate rises for the first 2% of the run, then falls linearly to 0.
        backward: whether each sentence's words are read from the last to the first.
        in_order: whether sentences keep their order, and are read with the memory of those before.
        smoothing: of the labels. A sampled objective has none.
        ctc: the share of a speech model's loss that is its CTC output's.
        augment: whether recordings are heard at several speeds, and with parts masked.
        samples: how many units a sampled objective sets each target against.
        unigram_bias: whether the output's biases start as the units' log frequencies, as they
            always do for objectives other than the softmax.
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
        for name in POSITIVE:
            if not getattr(self, name) > 0:
                raise InputError(f"{name} must be above 0, not {getattr(self, name)}")
        if self.samples > MAX_SAMPLES:
            raise InputError(f"samples must be at most {MAX_SAMPLES}, not {self.samples}")
        for name in ("dropout", "ctc"):
            if not 0 <= (share := getattr(self, name)) < 1:
                raise InputError(f"{name} must be at least 0 and below 1, not {share}")
        if not 0 <= self.seed < 2**31:
            raise InputError(f"seed must be from 0 to {2**31 - 1}, not {self.seed}")
        if self.backward and self.in_order:
            raise InputError("a backward model reads no context, so it has no use for --in-order")
        for name, choices in CHOICES.items():
            if (chosen := getattr(self, name)) not in choices:
                raise InputError(f"no {name} is called {chosen!r}; choose {', '.join(choices)}")

    def rate_at(self, progress: float) -> float:
        """The learning rate when a share of the run, between 0 and 1, is done."""
        return self.rate * (min(progress / 0.02, 1 - progress) if self.decay else 1)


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
    """A preset with some of its settings changed."""
    if preset not in PRESETS:
        raise InputError(f"no preset is called {preset!r}; choose {', '.join(PRESETS)}")
    names = [field.name for field in fields(Settings)]
    if unknown := changes.keys() - names:
        raise InputError(f"no setting is called {min(unknown)!r}; choose from {', '.join(names)}")
    return replace(PRESETS[preset], **changes)
