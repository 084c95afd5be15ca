"""TensorFlow and Keras, imported without their start-up messages."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from fstlm.files import silenced_stderr

__all__ = ["keras", "ops", "scan", "tf"]

os.environ["KERAS_BACKEND"] = "tensorflow"
_quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
# TensorFlow prints some messages before it reads its log level.
with silenced_stderr() if _quiet else nullcontext():
    import keras
    import tensorflow as tf
    from keras import ops

    tf.config.list_physical_devices()


def scan(step: Callable[[Any, Any], Any], initial_state: Any, inputs: Any) -> Any:
    """Apply `step(state, input)` along the first axis of `inputs`, and stack the states.

    Unlike `ops.scan`, this works when the number of steps is unknown as the graph is built.
    """
    return tf.scan(step, inputs, initial_state, parallel_iterations=1)
