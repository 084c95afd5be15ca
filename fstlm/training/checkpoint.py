"""A training run's progress, and the checkpoint file from which the run resumes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fstlm.errors import InputError
from fstlm.files import atomic_write_path
from fstlm.scorers.model import arrays_to_bytes, read_arrays
from fstlm.scorers.trained import Arrays

VERSION = 1


@dataclass
class Position:
    """How far a training run has got. The fields are stored in the checkpoint by these names.

    Attributes:
        step: the number of updates so far, over all epochs.
        cost: the total loss of the current epoch's updates.
        epochs: the perplexities of each finished epoch.
    """

    step: int = 0
    cost: float = 0.0
    epochs: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """The checkpoint file of one training run.

    Attributes:
        path: the `.npz` file, which need not exist yet.
        run: what identifies the run: its settings, and digests of its data and its encoding.
    """

    path: Path
    run: dict[str, Any]

    def save(self, position: Position, arrays: Arrays) -> None:
        """Replace the file atomically with this position and these arrays."""
        header = {"run": self._versioned_run(), "position": asdict(position)}
        content = arrays_to_bytes({"header": np.array(json.dumps(header)), **arrays})
        with atomic_write_path(self.path) as temporary:
            temporary.write_bytes(content)

    def load(self) -> tuple[Position, Arrays]:
        """Return the saved position and arrays; or the start and no arrays, if there are none.

        Raises:
            InputError: if the file holds progress from a run with other data or settings.
        """
        if not self.path.exists():
            return Position(), {}
        arrays = read_arrays(self.path)
        header = json.loads(arrays.pop("header").item())
        if not header["position"]["step"]:  # whichever run saved it, no work would be lost
            return Position(), {}
        saved_run = header["run"]
        differences = [
            name
            for name, value in self._versioned_run().items()
            if name in saved_run and saved_run[name] != value
        ]
        if differences:
            raise InputError(
                f"{self.path.parent}: holds an interrupted run that differs in "
                f"{', '.join(differences)}; repeat its command, or delete the folder to start anew"
            )
        return Position(**header["position"]), arrays

    def _versioned_run(self) -> dict[str, Any]:
        return {"version": VERSION, **self.run}
