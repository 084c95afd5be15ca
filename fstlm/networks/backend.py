"""TensorFlow and Keras, imported without their start-up messages."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from fstlm.files import silenced_stderr

__all__ = ["keras", "ops", "scan", "tf"]

os.environ["KERAS_BACKEND"] = "tensorflow"
_quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
with silenced_stderr() if _quiet else nullcontext():  # some come before that level is read
    import keras
    import tensorflow as tf
    from keras import ops

    tf.config.list_physical_devices()


def scan(move: Callable[[Any, Any], Any], first: Any, given: Any) -> Any:
    """Every state of a recurrence, stacked. `ops.scan` needs to know the number of steps."""
    return tf.scan(move, given, first, parallel_iterations=1)
