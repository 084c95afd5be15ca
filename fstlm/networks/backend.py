"""TensorFlow and Keras, imported without their start-up messages."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

__all__ = ["keras", "ops", "tf"]


@contextmanager
def _silenced() -> Iterator[None]:
    """Some messages are written before TensorFlow reads its log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


os.environ["KERAS_BACKEND"] = "tensorflow"
with _silenced():
    import keras
    import tensorflow as tf
    from keras import ops

    tf.config.list_physical_devices()
