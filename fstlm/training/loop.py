"""The training loop: epochs, validation and checkpoints."""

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
from fstlm.training.corpus import PADDING
from fstlm.training.pairs import Dataset
from fstlm.training.settings import SELF_NORMALISING
from fstlm.training.tensorboard_log import MetricWriter
from fstlm.training.trainer import MeanAndDeviation, Trainer

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 30.0
MAX_TIME_ON_CHECKPOINTS = 0.02  # as a fraction of the run; slow checkpoints are saved less often
SAMPLE_WINDOWS = 10  # how much of the training set is evaluated, when an estimate is needed


@dataclass
class TrainingLoop:
    """A training run, from a checkpoint's position to the end of the last epoch.

    Attributes:
        trainer: the network and its optimiser.
        training_set: the data to learn from.
        validation_set: the data on which the best epoch is chosen. If None, the last one is kept.
        checkpoint: where progress is saved.
        position: how far the run has got. It is updated in place.
        write_metrics: receives each update's loss and rate, and each epoch's perplexities.
        progress: called after each update with the number of updates done and the total.
    """

    trainer: Trainer
    training_set: Dataset
    validation_set: Dataset | None
    checkpoint: Checkpoint
    position: Position
    write_metrics: MetricWriter
    progress: Callable[[int, int], None] | None

    def __post_init__(self) -> None:
        self._settings = settings = self.trainer.settings
        self._updates_per_epoch = self.training_set.count_windows(settings.batch, settings.steps)
        self._total_updates = self._updates_per_epoch * settings.epochs
        self._best_parameters: Arrays = {}
        self._next_checkpoint_time = 0.0

    def run(self, saved: Arrays) -> tuple[Arrays, dict[str, Any]]:
        """Train until the last epoch ends.

        Args:
            saved: the checkpoint's arrays, or none for a new run.

        Returns:
            The best epoch's parameters, and the training report that goes into `model.json`.
        """
        if saved:
            self.trainer.restore(saved)
            names = self.trainer.network.named_weights
            self._best_parameters = {name: saved[name] for name in names if name in saved}
            log.info("resuming at update %d of %d", self.position.step, self._total_updates)
        self._save_checkpoint()
        for epoch in range(len(self.position.epochs), self._settings.epochs):
            self._train_epoch(epoch)
            self._finish_epoch(epoch)
        self.trainer.network.assign(self._best_parameters)
        return self._best_parameters, self._report()

    def _train_epoch(self, epoch: int) -> None:
        """Make the updates that remain in this epoch."""
        settings = self._settings
        position = self.position
        random = np.random.default_rng([settings.seed, epoch])
        shuffler = None if settings.in_order else random
        windows = self.training_set.windows(settings.batch, settings.steps, shuffler)
        batches = self.trainer.objective.with_samples(windows, random)
        # A resumed run draws the finished batches again, so that the later ones are the same.
        finished = position.step - epoch * self._updates_per_epoch
        for window, sample in islice(batches, finished, None):
            rate = settings.rate_at((position.step + 0.5) / self._total_updates)
            loss = self.trainer.update(window, sample, position.step, rate)
            position.cost += loss
            position.step += 1
            if not math.isfinite(loss):
                self.checkpoint.path.unlink()
                raise InputError(f"training diverged at update {position.step}; lower the rate")
            target_count = (window[1] != PADDING).sum()
            self.write_metrics(position.step, {"loss": loss / target_count, "rate": rate})
            if time.monotonic() >= self._next_checkpoint_time:
                self._save_checkpoint()
            if self.progress:
                self.progress(position.step, self._total_updates)

    def _finish_epoch(self, epoch: int) -> None:
        """Measure and log the perplexities, keep the parameters if they are the best, and save."""
        perplexities = self._measure_perplexities()
        if self._is_best_epoch(perplexities):
            self._best_parameters = self.trainer.network.parameters()
        self.position.epochs.append(perplexities)
        self.position.cost = 0.0
        self.trainer.clear_memory()
        self._save_checkpoint()

        metrics = {f"perplexity/{name}": value for name, value in perplexities.items()}
        self.write_metrics(self.position.step, metrics)
        text = ", ".join(f"{name} {value:.2f}" for name, value in perplexities.items())
        log.info("epoch %d of %d: perplexity per word: %s", epoch + 1, self._settings.epochs, text)

    def _measure_perplexities(self) -> dict[str, float]:
        """Return the perplexity per word on the training set, and on the validation set if any."""
        settings = self._settings
        loss_is_cross_entropy = (
            settings.objective == "softmax" and settings.smoothing == "none" and not settings.ctc
        )
        if loss_is_cross_entropy:
            cost_per_unit = self.position.cost / self.training_set.unit_count
        else:
            cost_per_unit = self._evaluate(self.training_set, SAMPLE_WINDOWS)["cost"].mean
        perplexities = {"training": _word_perplexity(cost_per_unit, self.training_set)}
        if self.validation_set:
            cost_per_unit = self._evaluate(self.validation_set)["cost"].mean
            perplexities["validation"] = _word_perplexity(cost_per_unit, self.validation_set)
        return perplexities

    def _is_best_epoch(self, perplexities: dict[str, float]) -> bool:
        """Return whether these beat every earlier epoch's. Without validation, the latest wins."""
        if not self.validation_set:
            return True
        earlier_epochs = self.position.epochs
        return all(perplexities["validation"] < epoch["validation"] for epoch in earlier_epochs)

    def _report(self) -> dict[str, Any]:
        """Return the settings, each epoch's perplexities, and the network's diagnostics.

        The diagnostics include ln Z only if the objective keeps it steady.
        """
        if self.validation_set:
            diagnostics = self._evaluate(self.validation_set)
        else:
            diagnostics = self._evaluate(self.training_set, SAMPLE_WINDOWS)
        del diagnostics["cost"]
        if self._settings.objective not in SELF_NORMALISING:
            del diagnostics[LOG_NORMALISER]

        report = {**asdict(self._settings), "perplexities": self.position.epochs}
        for name, summary in diagnostics.items():
            report[name] = summary._asdict()
            log.info("%s: mean %.3f, deviation %.3f", name.replace("_", " "), *summary)
        return report

    def _evaluate(
        self, dataset: Dataset, max_windows: int | None = None
    ) -> dict[str, MeanAndDeviation]:
        """Evaluate the network on all of a dataset, or on its first `max_windows` windows."""
        windows = dataset.sentence_windows(self._settings.batch, self._settings.steps)
        return self.trainer.evaluate(islice(windows, max_windows))

    def _save_checkpoint(self) -> None:
        """Save the trainer's state and the best parameters, and set the next checkpoint's time."""
        start = time.monotonic()
        self.checkpoint.save(self.position, {**self.trainer.snapshot(), **self._best_parameters})
        duration = time.monotonic() - start
        interval = max(CHECKPOINT_SECONDS, duration / MAX_TIME_ON_CHECKPOINTS)
        self._next_checkpoint_time = start + interval


def _word_perplexity(cost_per_unit: float, dataset: Dataset) -> float:
    """Convert a mean cost per unit to a perplexity per word, including the cost of OOV words."""
    cost = cost_per_unit * dataset.unit_count + dataset.unknown_count * UNKNOWN_COST
    return perplexity(cost, dataset.word_count)
