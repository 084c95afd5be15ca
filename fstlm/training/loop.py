"""The training loop."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fstlm.encoding.encoding import Encoding
from fstlm.errors import InputError
from fstlm.files import PathLike, Paths
from fstlm.metrics.perplexity import perplexity
from fstlm.networks.shape import LSTMShape
from fstlm.scorers.model import Model
from fstlm.scorers.unknown import UNKNOWN_COST
from fstlm.training.checkpoint import Checkpoint
from fstlm.training.corpus import Corpus
from fstlm.training.settings import Settings, preset_settings

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30.0
MOST_TIME_ON_CHECKPOINTS = 0.02


def train(
    texts: Paths,
    encoding: Encoding,
    folder: PathLike,
    *,
    preset: str = "small",
    valid: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> Model:
    """Train an LSTM language model and save it in `folder`.

    Checkpoints go to `folder` + `.training`, from which the same call resumes after an interrupt
    and gives the model that it would have given.

    Args:
        preset: `small` or `thesis`.
        valid: a text to measure each epoch on; the best epoch is then the one kept.
        progress: called after each update with the number done and the number in all.
        settings: changes to the preset, such as `epochs`, `seed`, `cells` or `backward`.
    """
    chosen = preset_settings(preset, settings)
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder}: is a file, and a model is a folder")
    workshop = Path(f"{Path(folder).resolve()}.training")
    path = workshop / "checkpoint.npz"
    try:
        encode = partial(Corpus.encode, encoding=encoding, backward=chosen.backward)
        corpus = encode(texts, path=workshop / "text.units")
        held_out = encode(valid, path=workshop / "valid.units") if valid else None
        run = {"encoding": encoding.fingerprint, "text": corpus.digest}
        run |= {"valid": held_out.digest if held_out else "", **asdict(chosen)}
        checkpoint = Checkpoint(path, run)
        model = _optimise(encoding, chosen, corpus, held_out, checkpoint, progress)
        model.save(folder)
        path.unlink()
    finally:
        with suppress(OSError):  # the folder stays if it holds a checkpoint, or anything else
            for name in ("text.units", "valid.units"):
                (workshop / name).unlink(missing_ok=True)
            workshop.rmdir()
    return model


def _optimise(
    encoding: Encoding,
    settings: Settings,
    corpus: Corpus,
    held_out: Corpus | None,
    checkpoint: Checkpoint,
    progress: Callable[[int, int], None] | None,
) -> Model:
    position, saved = checkpoint.load()
    from fstlm.training.learner import Learner  # imports TensorFlow, so all checks come first

    shape = LSTMShape(
        len(encoding.units), settings.embedding, settings.cells, settings.layers, settings.tied
    )
    learner = Learner(shape, settings)
    best = {name: saved[name] for name in shape.arrays() if name in saved}
    size = settings.batch, settings.steps
    per_epoch = corpus.count_windows(*size)
    total = per_epoch * settings.epochs
    if saved:
        learner.restore(saved)
        log.info("resuming at update %d of %d", position.step, total)

    def save() -> float:
        """Write a checkpoint, and return the time at which the next is due."""
        began = time.monotonic()
        checkpoint.save(position, learner.snapshot() | best)
        took = time.monotonic() - began
        return began + max(CHECKPOINT_SECONDS, took / MOST_TIME_ON_CHECKPOINTS)

    due = save()
    for epoch in range(len(position.epochs), settings.epochs):
        random = None if settings.in_order else np.random.default_rng([settings.seed, epoch])
        for window in corpus.windows(*size, random, skip=position.step - epoch * per_epoch):
            rate = settings.rate_at((position.step + 0.5) / total)
            position.cost += learner.update(window, position.step, rate)
            position.step += 1
            if not math.isfinite(position.cost):
                checkpoint.path.unlink()
                raise InputError(f"training diverged at update {position.step}; lower the rate")
            if time.monotonic() >= due:
                due = save()
            if progress:
                progress(position.step, total)

        figures = {"training": _perplexity(position.cost, corpus)}
        if held_out:
            cost = learner.cost(held_out.sentence_windows(*size))
            figures["validation"] = _perplexity(cost, held_out)
        if not held_out or all(figures["validation"] < e["validation"] for e in position.epochs):
            best = learner.network.parameters()
        position.epochs.append(figures)
        position.cost = 0.0
        learner.clear_memory()
        due = save()
        shown = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
        log.info("epoch %d of %d: perplexity per word: %s", epoch + 1, settings.epochs, shown)
    training = {**asdict(settings), "perplexities": position.epochs}
    return Model(encoding, shape, best, training, settings.backward)


def _perplexity(cost: float, corpus: Corpus) -> float:
    return perplexity(cost + corpus.unknown * UNKNOWN_COST, corpus.words)
