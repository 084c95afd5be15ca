"""Estimating an n-gram model with OpenGrm's programs, which conda-forge's `ngram` has."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from recipes.running import run, saved


def is_installed() -> bool:
    return bool(shutil.which("ngrammake"))


def estimate(lines: Iterable[str], order: int, path: Path) -> None:
    """Write a modified Kneser-Ney model as an ARPA file."""
    text = saved(path.with_suffix(".txt"), lines)
    symbols, strings, counts, model = (f"{path}.{n}" for n in ("syms", "far", "counts", "fst"))
    run("ngramsymbols", "--OOV_symbol=<unk>", text, symbols)
    compact = "--fst_type=compact", "--keep_symbols"
    run("farcompilestrings", *compact, f"--symbols={symbols}", text, strings)
    run("ngramcount", f"--order={order}", strings, counts)
    run("ngrammake", "--method=kneser_ney", "--bins=3", counts, model)
    run("ngramprint", "--ARPA", model, path)
