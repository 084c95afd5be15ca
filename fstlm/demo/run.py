"""Rescoring the sample, and telling a newcomer what happened."""

import shlex
from pathlib import Path

from fstlm.demo.sample import LATTICES, MODEL, REFERENCES, WEIGHTS, copy_sample
from fstlm.files import write_folder
from fstlm.formats.hypotheses import write_results
from fstlm.formats.reading import read_lattices
from fstlm.metrics.evaluation import References
from fstlm.pipeline.rescorer import Rescorer
from fstlm.reports.page_data import build_page

TRANSCRIPTS = "rescored.txt"
PICTURE = "lattice.svg"
PAGE = "report.html"

SUMMARY = """\
Rescored {count} speech lattices from CMU's AN4 corpus with a small LSTM.

  WER before  {before:5.2f}%
  WER after   {after:5.2f}%

{changed} transcripts changed. This one, {key}, gained the most:

  before     {old}
  after      {new}
  reference  {reference}

Its lattice:  {picture} (the old path is dashed orange, the new one blue)
All changes:  {page}
The sample:   {readme}

To repeat the run:

  {command}
"""


def run_demo(folder: Path) -> str:
    """Copy the sample into a folder, rescore it, and write the transcripts, a picture and a page.

    Returns:
        A summary to print, with the WER before and after and the paths of the files.

    Raises:
        InputError: if the folder cannot be written, or a file in it would be lost.
    """
    copy_sample(folder, outputs=(TRANSCRIPTS, PICTURE, PAGE))
    lattices = list(read_lattices(folder / LATTICES))
    rescorer = Rescorer(folder / MODEL, folder / WEIGHTS)
    results = list(rescorer.rescore(lattices))

    keys = [lattice.key for lattice in lattices]
    references = References.read(keys, slice(None), folder / REFERENCES, "wer", False, "none", None)
    page = build_page(lattices, results, rescorer, references)
    assert page.scores, "a page that is given references has scores"
    example = max(page.changes, key=lambda change: change.gain)

    write_results(results, folder / TRANSCRIPTS, "text")
    write_folder(folder, {PICTURE: example.picture.encode(), PAGE: page.html()})
    return SUMMARY.format(
        count=len(lattices),
        before=page.scores.before,
        after=page.scores.after,
        changed=len(page.changes),
        key=example.key,
        old=" ".join(example.old),
        new=" ".join(example.new),
        reference=example.references[0],
        picture=folder / PICTURE,
        page=folder / PAGE,
        readme=folder / "README.md",
        command=_rescore_command(folder),
    )


def _rescore_command(folder: Path) -> str:
    """Return the shell command that writes the same transcripts and page, on three lines."""

    def quoted(name: str) -> str:
        return shlex.quote(str(folder / name))

    lines = [
        f"fstlm rescore {quoted(LATTICES)} --model {quoted(MODEL)}",
        f"--weights {quoted(WEIGHTS)} -o {quoted(TRANSCRIPTS)}",
        f"--references {quoted(REFERENCES)} --metric wer --html {quoted(PAGE)}",
    ]
    return " \\\n    ".join(lines)
