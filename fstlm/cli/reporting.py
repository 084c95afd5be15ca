"""The account that a command gives of its search."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fstlm.cli.console import Item, finish, log
from fstlm.files import json_bytes, writing

if TYPE_CHECKING:
    from fstlm.metrics.evaluation import References
    from fstlm.pipeline.decoder import Decoder
    from fstlm.pipeline.rescorer import Rescorer


@contextmanager
def reporting(searcher: "Rescorer | Decoder", path: str | None) -> Iterator[None]:
    """After the block's search: write its report, say it in brief, and set the exit status."""
    with writing(path or os.devnull) as file:  # a wrong path is found before the search
        yield
        file.write(json_bytes(searcher.report.summary() | {"weights": searcher.weights}))
    for line in searcher.report.lines():
        log.info("%s", line)
    finish(searcher.report)


class Witness:
    """Keeps a run's lattices and answers as they go by, if a page is to be made of them."""

    def __init__(self, keeps: bool) -> None:
        self._keeps, self.lattices, self.answers = keeps, list[Any](), list[Any]()

    def asked(self, lattices: Iterable[Item]) -> Iterator[Item]:
        return self._passing(lattices, self.lattices)

    def answered(self, answers: Iterable[Item]) -> Iterator[Item]:
        return self._passing(answers, self.answers)

    def _passing(self, items: Iterable[Item], kept: list[Any]) -> Iterator[Item]:
        for item in items:
            kept += [item] * self._keeps
            yield item


@contextmanager
def paging(
    path: str | None, rescorer: "Rescorer", yardstick: "References | None"
) -> Iterator[Witness]:
    """After the block's run, write its page."""
    with writing(path or os.devnull) as file:  # a wrong path is found before the search
        yield (witness := Witness(bool(path)))
        if path:
            from fstlm.reports.page_data import review

            file.write(review(witness.lattices, witness.answers, rescorer, yardstick).html())
