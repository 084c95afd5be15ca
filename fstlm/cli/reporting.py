"""The account that a command gives of its search."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fstlm.cli.console import finish, log
from fstlm.files import json_bytes, writing

if TYPE_CHECKING:
    from fstlm.pipeline.decoding import Decoder
    from fstlm.pipeline.rescoring import Rescorer


@contextmanager
def reporting(searcher: "Rescorer | Decoder", path: str | None) -> Iterator[None]:
    """After the block's search: write its report, say it in brief, and set the exit status."""
    with writing(path or os.devnull) as file:  # a wrong path is found before the search
        yield
        file.write(json_bytes(searcher.report.summary() | {"weights": searcher.weights}))
    for line in searcher.report.lines():
        log.info("%s", line)
    finish(searcher.report)
