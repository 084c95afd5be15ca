"""TensorFlow and Keras, imported without their start-up messages."""

import os
from contextlib import nullcontext

from fstlm.files import standard_error_closed

__all__ = ["keras", "ops", "tf"]

os.environ["KERAS_BACKEND"] = "tensorflow"
_quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
with standard_error_closed() if _quiet else nullcontext():  # some come before that level is read
    import keras
    import tensorflow as tf
    from keras import ops

    tf.config.list_physical_devices()
