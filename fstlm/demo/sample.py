"""The files of the AN4 sample, and copying them into a user's folder."""

import os
from collections.abc import Iterable
from pathlib import Path

from fstlm.errors import InputError
from fstlm.files import write_folder

DATA = Path(__file__).with_name("data")

LATTICES = "lattices.far"
REFERENCES = "references.txt"
MODEL = "model"
WEIGHTS = "weights.json"


def copy_sample(folder: Path, outputs: Iterable[str]) -> None:
    """Copy the sample into a folder, unless that would replace a file of the user's.

    A file may be replaced only if it equals the sample's, or if it is one of the `outputs` in a
    folder that already holds the sample's lattices, where an earlier demo must have written it.

    Args:
        folder: where to copy to. It is made if need be, and its other files are left alone.
        outputs: the names of the files that the caller goes on to write there.

    Raises:
        InputError: if a file is in the way. Nothing is written then.
    """
    paths = sorted(path for path in DATA.rglob("*") if path.is_file())
    sample = {str(path.relative_to(DATA)): path.read_bytes() for path in paths}

    conflicts = [name for name, content in sample.items() if _differs(folder / name, content)]
    if not (folder / LATTICES).exists():
        conflicts += [name for name in outputs if os.path.lexists(folder / name)]
    if conflicts:
        raise InputError(
            f"{folder}: the demo would overwrite {', '.join(conflicts)}; "
            "choose another folder with -o, or move what is in the way"
        )
    write_folder(folder, sample)


def _differs(path: Path, content: bytes) -> bool:
    """Return whether something other than a file with this content is at the path."""
    if path.is_file():
        return path.read_bytes() != content
    return os.path.lexists(path)
