"""Training a language model: from texts and settings to a model's folder."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fstlm.encoding.encoding import Encoding
from fstlm.errors import InputError
from fstlm.files import PathLike, Paths
from fstlm.networks.shape import LSTMShape
from fstlm.scorers.model import Arrays, Model
from fstlm.training.checkpoint import Checkpoint
from fstlm.training.corpus import Corpus
from fstlm.training.settings import Settings, preset_settings

KEPT_SETTINGS = {"objective", "samples", "in_order"}  # from a model to go on from, unless given


def train(
    texts: Paths,
    encoding: Encoding,
    folder: PathLike,
    *,
    preset: str = "small",
    valid: PathLike | None = None,
    init: Model | None = None,
    distribute: bool = False,
    log: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> Model:
    """Train an LSTM language model and save it in `folder`.

    Checkpoints go to `folder` + `.training`, from which the same call resumes after an interrupt
    and gives the model that it would have given.

    Args:
        preset: `small` or `thesis`.
        valid: a text to measure each epoch on; the best epoch is then the one kept.
        init: a model to go on from, whose encoding, shape and direction stay.
        distribute: whether to share each batch among the machine's GPUs.
        log: a folder for a log that TensorBoard reads.
        progress: called after each update with the number done and the number in all.
        settings: changes to the preset, such as `epochs`, `cells`, `objective` or `backward`.
    """
    chosen = preset_settings(preset, _inherited(init, encoding, settings) if init else settings)
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder}: is a file, and a model is a folder")
    shape = LSTMShape(
        len(encoding.units), chosen.embedding, chosen.cells, chosen.layers, chosen.tied
    )
    with _workshop(folder) as workshop:
        encode = partial(Corpus.encode, encoding=encoding, backward=chosen.backward)
        corpus = encode(texts, path=workshop / "text.units")
        held_out = encode(valid, path=workshop / "valid.units") if valid else None
        run = {"encoding": encoding.fingerprint, "text": corpus.digest, **asdict(chosen)}
        run |= {"valid": held_out and held_out.digest, "init": init and _digest(init.parameters)}
        checkpoint = Checkpoint(workshop / "checkpoint.npz", run)
        position, saved = checkpoint.load()

        # These import TensorFlow, so all checks come first.
        from fstlm.training.events import event_log
        from fstlm.training.learner import Learner
        from fstlm.training.loop import Loop
        from fstlm.training.objectives import OBJECTIVES

        objective = OBJECTIVES[chosen.objective](corpus.frequencies, chosen.samples)
        start = init.parameters if init else _untrained(shape, chosen, corpus)
        learner = Learner(shape, start, chosen, objective, distribute)
        with event_log(log) as record:
            loop = Loop(learner, corpus, held_out, checkpoint, position, record, progress)
            model = Model(encoding, shape, *loop.run(saved), chosen.backward)
        model.save(folder)
        checkpoint.path.unlink()
    return model


@contextmanager
def _workshop(folder: PathLike) -> Iterator[Path]:
    workshop = Path(f"{Path(folder).resolve()}.training")
    try:
        yield workshop
    finally:
        with suppress(OSError):  # the folder stays if it holds a checkpoint, or anything else
            for name in ("text.units", "valid.units"):
                (workshop / name).unlink(missing_ok=True)
            workshop.rmdir()


def _inherited(init: Model, encoding: Encoding, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, with those of the model to go on from."""
    if encoding.fingerprint != init.encoding.fingerprint:
        raise InputError("the model to go on from has another encoding")
    fixed = asdict(init.shape) | {"backward": init.backward}
    del fixed["units"]
    for name, own in fixed.items():
        if settings.get(name, own) != own:
            raise InputError(f"the model to go on from has {name} {own}, not {settings[name]}")
    habits = {name: init.training[name] for name in init.training.keys() & KEPT_SETTINGS}
    return habits | settings | fixed


def _untrained(shape: LSTMShape, settings: Settings, corpus: Corpus) -> Arrays:
    parameters = shape.initial_parameters(settings.seed)
    if settings.unigram_bias or settings.objective != "softmax":
        parameters["output_bias"] = np.log(corpus.frequencies).astype(np.float32)
    return parameters


def _digest(arrays: Arrays) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()
