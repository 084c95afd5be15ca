"""A command's log and progress bar on standard error, and its exit status."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import typer

if TYPE_CHECKING:
    from fstlm.pipeline.streams import LatticeCounts

log = logging.getLogger("fstlm")

Item = TypeVar("Item")


class _StderrHandler(logging.Handler):
    """Prints each message on one line, with control characters escaped."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        message = "".join(map(_escaped, record.getMessage()))
        # sys.stderr is looked up each time, since a progress bar replaces it.
        print(prefix + message, file=sys.stderr)


def _escaped(character: str) -> str:
    return character if character.isprintable() else repr(character)[1:-1]


def show_log() -> None:
    """Send the package's log to standard error, from the level INFO up."""
    log.handlers = [_StderrHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Show a progress bar if standard error is a terminal.

    Args:
        label: what is counted, such as `lattices`.

    Yields:
        A function that updates the bar, given the number done and the total, if that is known.
    """
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, progress

    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        label,
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    with bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def with_progress(items: Iterable[Item], label: str, output: str) -> Iterator[Item]:
    """Yield the items under a progress bar, unless the output itself goes to the terminal."""
    if output == "-" and sys.stdout.isatty():
        yield from items
        return
    with progress_bar(label) as update:
        for done, item in enumerate(items, 1):
            update(done, None)
            yield item


def exit_if_any_failed(counts: "LatticeCounts") -> None:
    """If any lattices or sentences failed, say how many and exit with status 1."""
    if counts.failed:
        log.error("%d of %s failed", counts.failed, counts.describe_count())
        raise typer.Exit(1)
