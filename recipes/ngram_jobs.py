"""Measurements for `recipes.ngrams`, each in a small process of its own.

Linux starts a program's peak memory at its parent's, so the parent must be small.

Usage: python -m recipes.ngram_jobs OUT.json fstlm|kenlm MODEL [TEXT]
       python -m recipes.ngram_jobs OUT.json program PROGRAM ARGUMENT...
"""

import json
import math
import re
import resource
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any


def peak_megabytes() -> float:
    """Return the peak memory of this process alone."""
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def measure_program(*command: str) -> dict[str, Any]:
    """Return a program's CPU time and peak memory."""
    subprocess.run(command, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"seconds": usage.ru_utime + usage.ru_stime, "megabytes": usage.ru_maxrss / 1024}


def measure_library(name: str, path: str, text: str | None = None) -> dict[str, Any]:
    """Open a model with one library, and score any text twice. Importing is not counted."""
    library = import_module(name)
    load, score = (library.load_scorer, library.score) if name == "fstlm" else (library.Model, None)
    bare, began = peak_megabytes(), time.process_time()
    model = load(path)
    found: dict[str, Any] = {"seconds": time.process_time() - began}
    found["megabytes"] = peak_megabytes() - bare
    if text:
        lines = Path(text).read_text().splitlines()
        for turn in "cold_seconds", "warm_seconds":
            began = time.process_time()
            scores = list(score(lines, model) if score else map(model.score, lines))
            found[turn] = time.process_time() - began
        found["costs"] = scores if score else [-math.log(10) * log10 for log10 in scores]
    return found


if __name__ == "__main__":
    out, job, *rest = sys.argv[1:]
    result = measure_program(*rest) if job == "program" else measure_library(job, *rest)
    Path(out).write_text(json.dumps(result))
