"""What a command says on standard error: its log, its progress and its exit status."""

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


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in record.getMessage())
        print(level + text, file=sys.stderr)  # looked up now, since a progress bar replaces it


def show_log() -> None:
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.INFO)


@contextmanager
def progress_bar(things: str) -> Iterator[Callable[[int, int | None], None]]:
    """A function that takes the number done and the number in all. Only a terminal shows it."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), things
    times = progress.TimeElapsedColumn(), progress.TimeRemainingColumn()
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, *times, console=terminal, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(things, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def counted(items: Iterable[Item], things: str, output: str) -> Iterator[Item]:
    """The items, with a progress bar unless the output shows the progress itself."""
    if output == "-" and sys.stdout.isatty():
        yield from items
        return
    with progress_bar(things) as show:
        for done, item in enumerate(items, 1):
            show(done, None)
            yield item


def finish(counts: "LatticeCounts") -> None:
    if counts.failed:
        log.error(
            "%d of %d %s failed",
            counts.failed,
            counts.lattices,
            counts.things,
        )
        raise typer.Exit(1)
