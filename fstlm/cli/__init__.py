"""The commands. Each parses, calls the library and prints, and imports only what it needs."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, NoReturn

import typer

from fstlm.cli import decoding, demo, encodings, lattices, models, rescoring
from fstlm.cli.console import show_log
from fstlm.cli.option_groups import with_groups
from fstlm.errors import InputError, cause_of

log = logging.getLogger("fstlm")

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "learn": encodings.learn,
    "encode": encodings.encode,
    "export": encodings.export,
    "compile": encodings.compile_encoding,
    "compose": encodings.compose,
    "train": models.train,
    "score": models.score,
    "tune": rescoring.tune,
    "rescore": rescoring.rescore,
    "explain": rescoring.explain,
    "translate": decoding.translate,
    "transcribe": decoding.transcribe,
    "best": lattices.best,
    "nbest": lattices.nbest,
    "eval": rescoring.evaluate,
    "info": lattices.info,
    "convert": lattices.convert,
    "prune": lattices.prune,
    "posteriors": lattices.posteriors,
    "oracle": lattices.oracle,
    "draw": lattices.draw,
}
for name, command in COMMANDS.items():
    app.command(name)(with_groups(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("fstlm", version("fstlm"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Rescore word lattices with subword neural language models."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 1 if some lattices failed, and 2 if nothing could be done."""
    show_log()
    # Python would spend a second looking for garbage among TensorFlow's modules.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so as to clean up
    signal.signal(signal.SIGPIPE, lambda *_: _stop_writing(128 + signal.SIGPIPE))
    try:
        app(arguments, prog_name="fstlm")
    except InputError as error:
        log.error("%s", error)
    except MemoryError:
        log.error("out of memory")
    except OSError as error:
        log.error("%s: %s", error.filename or "the output", cause_of(error))
        _stop_writing(2)
    sys.exit(2)


def _stop_writing(status: int) -> NoReturn:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try the output again as it ends
    sys.exit(status)
