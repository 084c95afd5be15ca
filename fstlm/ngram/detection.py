"""Telling an n-gram model's file from a text or an encoding, for commands that take either."""

import re
from pathlib import Path

from fstlm.files import PathLike, is_device, reading
from fstlm.ngram.model import MAGICS

ARPA_HEADER = re.compile(r"\\data\\[ \t]*[\r\n]\s*ngram\s+1\s*=")
MODEL_NAME = re.compile(r".*\.(ngram|arpa(\.(gz|bz2|xz|zst))?)", re.IGNORECASE)
MAX_PREAMBLE_BYTES = 2**16


def is_ngram_model(path: PathLike) -> bool:
    """Return whether a path's name, or else the start of its file, is an n-gram model's.

    A pipe is not looked into, because it can be read only once.
    """
    file = Path(path)
    if file.is_dir():
        return False
    if MODEL_NAME.fullmatch(file.name):
        return True
    if is_device(path) or not file.is_file():
        return False
    with reading(path) as stream:
        start = stream.peek(MAX_PREAMBLE_BYTES)
    return start.startswith(MAGICS) or bool(ARPA_HEADER.search(start.decode("latin-1")))
