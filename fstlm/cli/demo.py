"""The command that shows fstlm at work on the sample that ships with it."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fstlm.files import writing


def demo(
    output: Annotated[
        str, Option("-o", "--output", metavar="FOLDER", help="Where to put the sample and results.")
    ] = "fstlm-demo",
) -> None:
    """Rescore a sample of ASR lattices, and print the WER before and after."""
    from fstlm.demo.run import run_demo
    from fstlm.parallel.threads import limit_tensorflow_threads

    limit_tensorflow_threads()
    summary = run_demo(Path(output))
    with writing("-") as file:
        file.write(summary.encode(errors="surrogateescape"))
