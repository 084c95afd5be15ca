"""A trained model, stored as a folder that holds its encoding, its shape and its parameters."""

import io
import math
import zipfile
import zlib
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.encoding import Encoding
from fstlm.errors import InputError, cause_of
from fstlm.files import PathLike, json_bytes, read_json, write_folder
from fstlm.networks.shape import shape_of
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.sources import SOURCES
from fstlm.scorers.trained import LOG_NORMALISER, Arrays, TrainedNetwork

VERSION = 1


class Model(TrainedNetwork):
    """A model of strings of an encoding's units. Get one from `fstlm.train` or `Model.load`.

    Attributes:
        encoding: how the model spells words.
        training: the settings and perplexities of its training.
        backward: whether it reads a sentence's words from the last to the first.
        source: how it reads a source, if it is conditioned on one.
    """

    def __repr__(self) -> str:
        shape = self.shape
        return f"<Model: {shape.kind}, {shape.layers} × {shape.cells}, over {self.encoding!r}>"

    @cached_property
    def scorer(self) -> Scorer:
        """The network, ready to search with. The first use imports TensorFlow."""
        from fstlm.scorers.attention import AttentionScorer
        from fstlm.scorers.lstm import LSTMScorer

        return AttentionScorer(self) if self.source else LSTMScorer(self)

    def save(self, folder: PathLike, *, float16: bool = False) -> None:
        """Write the model into a folder; with `float16`, at half the size."""
        settings = {
            "version": VERSION,
            "kind": self.shape.kind,
            "encoding": self.encoding.fingerprint,
            "backward": self.backward,
            "shape": asdict(self.shape),
            "training": self.training,
            **({"source": self.source.settings()} if self.source else {}),
        }
        precision = np.float16 if float16 else np.float32
        stored = {name: array.astype(precision) for name, array in self.parameters.items()}
        files = {"model.json": json_bytes(settings), "parameters.npz": arrays_to_bytes(stored)}
        write_folder(
            folder, files | self.encoding.files() | (self.source.files() if self.source else {})
        )

    @classmethod
    def load(cls, folder: PathLike) -> "Model":
        """Open a model's folder. Nothing in it is run as code."""
        path = Path(folder, "model.json")
        if not path.is_file():
            raise InputError(
                f"{folder}: not a model: it has no {path.name}; `fstlm train` makes one"
            )
        settings = read_json(path, VERSION)
        encoding = Encoding.load(folder)
        parameters = read_arrays(path.with_name("parameters.npz"))
        try:
            shape, source = shape_of(settings["kind"], settings["shape"]), None
            if shape.kind in SOURCES:
                source = SOURCES[shape.kind].load(path.parent, settings["source"])
            backward = bool(settings.get("backward"))
            model = cls(encoding, shape, parameters, settings["training"], backward, source)
            expected = model.shape.arrays()
            if not abs(model.usual_normaliser or 0) < math.inf:
                raise InputError(f"{path}: the mean of {LOG_NORMALISER} is not finite")
            if settings["encoding"] != encoding.fingerprint:
                raise InputError(f"{folder}: the model was trained with another encoding")
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{path}: the settings are damaged: {error!r}") from error
        for name, size in expected.items():
            array = parameters.get(name)
            if array is None or array.shape != size or array.dtype.kind != "f":
                raise InputError(f"{folder}: parameters.npz lacks an array {name} of shape {size}")
            if not np.isfinite(array).all():
                raise InputError(f"{folder}: parameters.npz has NaN or infinity in {name}")
        return model


def arrays_to_bytes(arrays: Arrays) -> bytes:
    """Named arrays as an `.npz` file."""
    stream = io.BytesIO()
    np.savez(stream, **dict[str, Any](arrays))
    return stream.getvalue()


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of an `.npz` file. Pickled objects are refused."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {cause_of(error)}") from error
