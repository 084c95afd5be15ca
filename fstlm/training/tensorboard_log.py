"""Writing training metrics to a log that TensorBoard reads."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from fstlm.errors import InputError, cause_of
from fstlm.files import PathLike
from fstlm.networks.backend import tf

# Takes the number of an update, and its metrics by name.
MetricWriter = Callable[[int, Mapping[str, float]], None]


@contextmanager
def tensorboard_writer(folder: PathLike | None) -> Iterator[MetricWriter]:
    """Yield a function that writes metrics to a log in `folder`, or discards them for None."""
    if folder is None:
        yield lambda step, metrics: None
        return
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        writer = tf.summary.create_file_writer(str(Path(folder).resolve()), flush_millis=10_000)
    except (OSError, tf.errors.OpError) as error:
        raise InputError(f"{folder}: cannot write the log here: {cause_of(error)}") from error

    def write_metrics(step: int, metrics: Mapping[str, float]) -> None:
        # `tf.summary.scalar` would need TensorBoard to be installed.
        values = [{"tag": name, "simple_value": value} for name, value in metrics.items()]
        summary = tf.compat.v1.Summary(value=values).SerializeToString()
        with writer.as_default():
            tf.summary.experimental.write_raw_pb(summary, step)

    with closing(writer):
        yield write_metrics
