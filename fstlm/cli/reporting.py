"""What a command writes about its search: the JSON report, the summary and the HTML page."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fstlm.cli.console import Item, exit_if_any_failed, log
from fstlm.files import json_bytes, writing

if TYPE_CHECKING:
    from fstlm.metrics.evaluation import References
    from fstlm.pipeline.decoder import Decoder
    from fstlm.pipeline.rescorer import Rescorer
    from fstlm.pipeline.transcriber import Transcriber


@contextmanager
def write_report_after(
    searcher: "Rescorer | Decoder | Transcriber", path: str | None
) -> Iterator[None]:
    """After the block's search, write any --report, log a summary and set the exit status."""
    with writing(path or os.devnull) as file:  # opened first, so that a bad path fails at once
        yield
        report = searcher.report.summary() | {"weights": searcher.weights}
        file.write(json_bytes(report))
    for line in searcher.report.lines():
        log.info("%s", line)
    exit_if_any_failed(searcher.report)


class PageRecorder:
    """Keeps a run's lattices and answers as they stream past, if a page is to be made of them."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self.lattices: list[Any] = []
        self.answers: list[Any] = []

    def record_lattices(self, lattices: Iterable[Item]) -> Iterator[Item]:
        return self._record(lattices, self.lattices)

    def record_answers(self, answers: Iterable[Item]) -> Iterator[Item]:
        return self._record(answers, self.answers)

    def _record(self, items: Iterable[Item], recorded: list[Any]) -> Iterator[Item]:
        for item in items:
            if self._enabled:
                recorded.append(item)
            yield item


@contextmanager
def write_page_after(
    rescorer: "Rescorer", path: str | None, references: "References | None"
) -> Iterator[PageRecorder]:
    """After the block's search, write any --html page from what the block has recorded."""
    recorder = PageRecorder(enabled=bool(path))
    with writing(path or os.devnull) as file:  # opened first, so that a bad path fails at once
        yield recorder
        if path:
            from fstlm.reports.page_data import build_page

            page = build_page(recorder.lattices, recorder.answers, rescorer, references)
            file.write(page.html())
