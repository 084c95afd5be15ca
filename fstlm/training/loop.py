"""The training loop."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np

from fstlm.errors import InputError
from fstlm.metrics.perplexity import perplexity
from fstlm.scorers.trained import LOG_NORMALISER, Arrays
from fstlm.scorers.unknown import UNKNOWN_COST
from fstlm.training.checkpoint import Checkpoint, Position
from fstlm.training.corpus import PADDING, Corpus
from fstlm.training.pairs import Examples
from fstlm.training.settings import SELF_NORMALISING
from fstlm.training.tensorboard_log import Record
from fstlm.training.trainer import Spread, Trainer

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30.0
MAX_TIME_ON_CHECKPOINTS = 0.02
SAMPLE_WINDOWS = 10  # of the training text, where its true cost is not met on the way


@dataclass
class Loop:
    """Epochs over a corpus, from a checkpoint's position on."""

    learner: Trainer
    corpus: Examples
    held_out: Examples | None
    checkpoint: Checkpoint
    position: Position
    record: Record
    progress: Callable[[int, int], None] | None

    def run(self, saved: Arrays) -> tuple[Arrays, dict[str, Any]]:
        """The parameters of the best epoch, and an account of the training."""
        learner, position, settings = self.learner, self.position, self.learner.settings
        self._size = settings.batch, settings.steps
        self._per_epoch = self.corpus.count_windows(*self._size)
        self._total = self._per_epoch * settings.epochs
        self._best = {name: saved[name] for name in learner.network.named if name in saved}
        if saved:
            learner.restore(saved)
            log.info("resuming at update %d of %d", position.step, self._total)
        self._save()
        for epoch in range(len(position.epochs), settings.epochs):
            self._learn(epoch)
            self._close(epoch)

        account = {**asdict(settings), "perplexities": position.epochs}
        learner.network.assign(self._best)
        unsaid = {"cost"} if settings.objective in SELF_NORMALISING else {"cost", LOG_NORMALISER}
        for name, spread in self._evaluate(self.held_out).items():
            if name not in unsaid:
                account[name] = spread._asdict()
                log.info("%s: mean %.3f, deviation %.3f", name.replace("_", " "), *spread)
        return self._best, account

    def _learn(self, epoch: int) -> None:
        learner, position, settings = self.learner, self.position, self.learner.settings
        random = np.random.default_rng([settings.seed, epoch])
        windows = self.corpus.windows(*self._size, None if settings.in_order else random)
        done = position.step - epoch * self._per_epoch
        for window, sample in islice(learner.objective.sampled(windows, random), done, None):
            rate = settings.rate_at((position.step + 0.5) / self._total)
            loss = learner.update(window, sample, position.step, rate)
            position.cost += loss
            position.step += 1
            if not math.isfinite(loss):
                self.checkpoint.path.unlink()
                raise InputError(f"training diverged at update {position.step}; lower the rate")
            self.record(position.step, {"loss": loss / (window[1] != PADDING).sum(), "rate": rate})
            if time.monotonic() >= self._due:
                self._save()
            if self.progress:
                self.progress(position.step, self._total)

    def _close(self, epoch: int) -> None:
        learner, position, held_out = self.learner, self.position, self.held_out
        settings, text = learner.settings, self.corpus.text
        is_cost = (settings.objective, settings.smoothing, settings.ctc) == ("softmax", "none", 0)
        cost = position.cost / len(text.units) if is_cost else self._evaluate()["cost"].mean
        figures = {"training": _perplexity(cost, text)}
        if held_out:
            figures["validation"] = _perplexity(
                self._evaluate(held_out)["cost"].mean, held_out.text
            )
        if not held_out or all(figures["validation"] < e["validation"] for e in position.epochs):
            self._best = learner.network.parameters()
        position.epochs.append(figures)
        position.cost = 0.0
        learner.clear_memory()
        self._save()
        self.record(position.step, {f"perplexity/{name}": x for name, x in figures.items()})
        shown = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
        log.info("epoch %d of %d: perplexity per word: %s", epoch + 1, settings.epochs, shown)

    def _evaluate(self, corpus: Examples | None = None) -> dict[str, Spread]:
        """On all of a corpus; by default, on a sample of the training text."""
        windows = (corpus or self.corpus).sentence_windows(*self._size)
        return self.learner.evaluate(islice(windows, None if corpus else SAMPLE_WINDOWS))

    def _save(self) -> None:
        began = time.monotonic()
        self.checkpoint.save(self.position, self.learner.snapshot() | self._best)
        took = time.monotonic() - began
        self._due = began + max(CHECKPOINT_SECONDS, took / MAX_TIME_ON_CHECKPOINTS)


def _perplexity(cost_per_unit: float, corpus: Corpus) -> float:
    cost = cost_per_unit * len(corpus.units) + corpus.unknown * UNKNOWN_COST
    return perplexity(cost, corpus.words)
