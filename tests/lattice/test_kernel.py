import subprocess
import sys
from pathlib import Path

import pytest

INNER = """
from fstlm.lattice.kernel import subroutine

OFFSET = {offset}

@subroutine
def scale(number):
    return {factor} * number
"""
OUTER = """
from fstlm.lattice.kernel import kernel
from inner import scale

@kernel
def outer(number):
    return scale(number)
"""
CONSTANT = """
from fstlm.lattice.kernel import kernel
from inner import OFFSET

@kernel
def shift(number):
    return number + OFFSET
"""
PROGRAM = """
from constant import shift
from outer import outer
print(outer(10**6), shift(0), sum(outer._compiled.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_a_cached_kernel_follows_a_change_in_another_file(tmp_path):
    def results(factor, offset):
        Path(tmp_path, "inner.py").write_text(INNER.format(factor=factor, offset=offset))
        command = [sys.executable, "-B", "-c", PROGRAM]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
        return [int(field) for field in done.stdout.split()]

    Path(tmp_path, "outer.py").write_text(OUTER)
    Path(tmp_path, "constant.py").write_text(CONSTANT)
    assert results(factor=2, offset=5) == [2 * 10**6, 5, 0]
    assert results(factor=2, offset=5) == [2 * 10**6, 5, 1]
    assert results(factor=3, offset=7) == [3 * 10**6, 7, 0]
