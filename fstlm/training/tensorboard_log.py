"""A log of training that TensorBoard reads."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from fstlm.errors import InputError, cause_of
from fstlm.files import PathLike
from fstlm.networks.backend import tf

Record = Callable[[int, Mapping[str, float]], None]  # takes a step and its figures


@contextmanager
def event_log(folder: PathLike | None) -> Iterator[Record]:
    """With no folder, nothing is kept."""
    if folder is None:
        yield lambda step, figures: None
        return
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        writer = tf.summary.create_file_writer(str(Path(folder).resolve()), flush_millis=10_000)
    except (OSError, tf.errors.OpError) as error:
        raise InputError(f"{folder}: cannot hold the log: {cause_of(error)}") from error

    def record(step: int, figures: Mapping[str, float]) -> None:
        # `tf.summary.scalar` would need TensorBoard itself.
        values = [{"tag": name, "simple_value": figure} for name, figure in figures.items()]
        summary = tf.compat.v1.Summary(value=values).SerializeToString()
        with writer.as_default():
            tf.summary.experimental.write_raw_pb(summary, step)

    with closing(writer):
        yield record
