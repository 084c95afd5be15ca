"""Training a model: from texts and settings to a model's folder."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from fstlm.encoding.encoding import Encoding
from fstlm.errors import InputError
from fstlm.files import PathLike, Paths, as_list
from fstlm.formats.audio import check_libraries, read_recordings
from fstlm.scorers.model import Model
from fstlm.scorers.sources import SourceAudio, SourceText
from fstlm.scorers.trained import Arrays
from fstlm.training.checkpoint import Checkpoint
from fstlm.training.corpus import Corpus
from fstlm.training.design import Design
from fstlm.training.pairs import Examples, Pairs
from fstlm.training.recordings import Recordings


def train(
    texts: Paths,
    encoding: Encoding,
    folder: PathLike,
    *,
    preset: str | None = None,
    valid: PathLike | None = None,
    source: Paths | None = None,
    valid_source: PathLike | None = None,
    source_encoding: Encoding | None = None,
    audio: Paths | None = None,
    init: Model | None = None,
    fuse: Model | None = None,
    distribute: bool = False,
    log: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> Model:
    """Train an LSTM language model, a translation model or a speech model; save it in `folder`.

    Checkpoints go to `folder` + `.training`, from which the same call resumes after an interrupt
    and gives the model that it would have given.

    Args:
        preset: `small`, `thesis`, `translation`, `fusion` or `speech`; by default the task's.
        valid: a text to measure each epoch on; the best epoch is then the one kept.
        source, valid_source: what `texts` and `valid` translate, line for line.
        source_encoding: by default `encoding`.
        audio: `wav.scp` files with the recordings of `texts` and `valid`, whose lines have keys.
        init: a model to go on from, whose encodings, shape and direction stay.
        fuse: a language model to join to the output layer of `init`, by deep fusion.
        distribute: whether to share each batch among the machine's GPUs.
        log: a folder for a log that TensorBoard reads.
        progress: called after each update with the number done and the number in all.
        settings: changes to the preset, such as `epochs`, `cells`, `objective` or `backward`.
    """
    if not source and (valid_source or source_encoding or fuse):
        raise InputError("--valid-source, --source-encoding and --fuse need --source")
    if source and audio:
        raise InputError("a model reads --source or --audio, and not both")
    if source and bool(valid) != bool(valid_source):
        raise InputError("--valid and --valid-source go together")
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder}: is a file, and a model is a folder")
    if source:
        inherited = init and getattr(init.source, "encoding", None)
        source_encoding = source_encoding or inherited or encoding
    design = Design(encoding, source_encoding, bool(audio), init, fuse)
    chosen = design.settings(preset, settings)
    shape = design.shape(chosen)
    files = {
        key: name for each in as_list(audio or ()) for key, name in read_recordings(each).items()
    }

    with _workshop(folder) as workshop:

        def examples(name: str, texts: Paths, source: Paths | None) -> Examples:
            path, other = (workshop / f"{name}{side}.units" for side in ("", "-source"))
            if audio:
                check_libraries()
                augment = chosen.augment and name == "text"
                heard, said = Recordings.transcribed(texts, files, other, augment)
                text = Corpus.of(heard.name, said, encoding, path, backward=False)
                return Pairs(text, heard, np.arange(len(text)))
            text = Corpus.encode(texts, encoding, path, chosen.backward, blanks=bool(source))
            if not (source and source_encoding):
                return text
            return Pairs.of(text, Corpus.encode(source, source_encoding, other, blanks=True))

        corpus = examples("text", texts, source)
        held_out = examples("valid", valid, valid_source) if valid else None
        start = design.parameters(shape, chosen, corpus.text.frequencies)
        run = {"encoding": encoding.fingerprint, "text": corpus.digest, **asdict(chosen)}
        run |= {"valid": held_out and held_out.digest, "init": init and _digest(start)}
        checkpoint = Checkpoint(workshop / "checkpoint.npz", run)
        position, saved = checkpoint.load()

        # These import TensorFlow, so all checks come first.
        from fstlm.training.loop import Loop
        from fstlm.training.objectives import OBJECTIVES
        from fstlm.training.tensorboard_log import event_log
        from fstlm.training.trainer import Trainer

        kind = OBJECTIVES[chosen.objective]
        objective = kind(corpus.text.frequencies, chosen.samples)
        learner = Trainer(shape, start, chosen, objective, distribute)
        with event_log(log) as record:
            loop = Loop(learner, corpus, held_out, checkpoint, position, record, progress)
            model = Model(encoding, shape, *loop.run(saved), chosen.backward)
        if isinstance(corpus, Pairs) and source_encoding:
            model = replace(model, source=SourceText(source_encoding, corpus.ratio))
        if audio:
            model = replace(model, source=SourceAudio())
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
            for name in ("text", "valid", "text-source", "valid-source"):
                (workshop / f"{name}.units").unlink(missing_ok=True)
            workshop.rmdir()


def _digest(arrays: Arrays) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()
