"""Where a training run has got to, and the file from which it resumes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fstlm.errors import InputError
from fstlm.files import replacing
from fstlm.scorers.model import arrays_to_bytes, read_arrays
from fstlm.scorers.trained import Arrays

VERSION = 1


@dataclass
class Position:
    """How far a run is.

    Attributes:
        step: the number of windows done, in all epochs.
        cost: the sum of their costs in the present epoch.
        epochs: the perplexities of each finished epoch.
    """

    step: int = 0
    cost: float = 0.0
    epochs: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """A file that belongs to one run: one text, encoding and choice of settings."""

    path: Path
    run: dict[str, Any]

    def save(self, position: Position, arrays: Arrays) -> None:
        header = {"run": {"version": VERSION, **self.run}, "position": asdict(position)}
        with replacing(self.path) as scratch:
            scratch.write_bytes(arrays_to_bytes({"header": np.array(json.dumps(header)), **arrays}))

    def load(self) -> tuple[Position, Arrays]:
        """What was saved last; the start and no arrays if nothing was."""
        if not self.path.exists():
            return Position(), {}
        arrays = read_arrays(self.path)
        header = json.loads(arrays.pop("header").item())
        if not header["position"]["step"]:  # there is nothing to lose
            return Position(), {}
        run = {"version": VERSION, **self.run}
        if changed := [name for name in run if header["run"].get(name, run[name]) != run[name]]:
            raise InputError(
                f"{self.path.parent}: holds an interrupted run that differs in "
                f"{', '.join(changed)}; repeat its command, or delete the folder to start anew"
            )
        return Position(**header["position"]), arrays
