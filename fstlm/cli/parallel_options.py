"""The options for large runs: workers, shards and resuming."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fstlm.cli.options import Input
from fstlm.files import is_device

if TYPE_CHECKING:
    from fstlm.lattice.lattice import Lattice
    from fstlm.pipeline.journal import Journal

ShardOption = Annotated[
    str | None, Option("--shard", metavar="I/N", help="Take the Ith of N parts, counting from 1.")
]

# The options that name files, and what a folder among them holds that bears on a run.
FILES = "lattices symbols weights model source audio context references encoding"
STORED = "*.json", "*.tsv", "units.txt", "*.npz", "*.safetensors", "*.bin"
OF_NO_BEARING = "memory", "weights.json"


@dataclass(frozen=True)
class Spread:
    """Who does the work, and whether some is done already."""

    jobs: Annotated[
        int | None, Option(metavar="N", help="Work in N processes, of one thread each.")
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on a Dask scheduler's workers.")
    ] = None
    resume: Annotated[
        bool, Option("--resume", help="Go on from where the same command was stopped.")
    ] = False

    def journal(
        self, output: str, *groups: Any, **options: object
    ) -> AbstractContextManager["Journal | None"]:
        """For a run whose output depends on these groups of options, and these single ones."""
        from fstlm.pipeline.journal import open_journal

        for group in groups:
            options |= asdict(group)
        return open_journal(output, lambda: _settings(options), self.resume)


def read_shard(
    given: Input, text: str | None, read: Callable[[Input], Iterator["Lattice"]], by_place: bool
) -> tuple[int, Iterator["Lattice"]]:
    """How many lattices come before a shard, and its own. It reads only its own files if it can.

    Args:
        by_place: whether anything depends on a lattice's place among all of them.
    """
    from fstlm.parallel.shards import Shard

    shard = Shard.parse(text)
    if shard.among == 1:
        return 0, read(given)
    if len(given.lattices) >= shard.among and not by_place:
        return 0, read(replace(given, lattices=list(shard.of(given.lattices))))
    paths = list(map(_path_in, given.lattices))
    if any(str(path) == "-" or (is_device(path) and not path.is_dir()) for path in paths):
        held = list(read(given))  # a pipe can be read only once
        return shard.of_stream(lambda: held)
    return shard.of_stream(lambda: read(given))


def _settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """By the name that the user knows each by, and with a digest of each file."""
    from importlib.metadata import version

    settings: dict[str, Any] = {"fstlm's version": version("fstlm")}
    for name, value in options.items():
        if name not in OF_NO_BEARING:
            flag = "the list of lattices" if name == "lattices" else f"--{name.replace('_', '-')}"
            settings[flag] = value
        if name in FILES.split() and value:
            for text in [value] if isinstance(value, str) else value:
                settings |= {str(path): _digest(path) for path in _files(name, text)}
    return settings


def _files(option: str, text: str) -> Iterator[Path]:
    from fstlm.formats.folders import lattice_files

    places = [text, *re.split("[=,]|^hf:", text)] if option == "model" else [text]
    for place in map(_path_in, filter(None, places)):
        if not os.path.isdir(place):  # noqa: PTH112 - Path raises for a long name
            yield from [place] * (os.path.isfile(place) and not is_device(place))  # noqa: PTH113
        elif option == "lattices":
            yield from lattice_files(place.iterdir())
        else:
            found = (path for pattern in STORED for path in place.rglob(pattern))
            yield from (path for path in found if path.name not in OF_NO_BEARING)


def _path_in(text: str) -> Path:
    from fstlm.formats.kaldi import split_specifier

    return Path(split_specifier(text)[1])


def _digest(path: Path) -> str | None:
    from fstlm.digests import file_digest

    try:
        return file_digest(path)
    except OSError:  # which whatever reads it will report
        return None
