#!/usr/bin/env python3
"""The same as `fstlm rescore`. It runs in the checkout's `.venv` if there is one."""

import os
import sys
from pathlib import Path

command = Path(__file__).resolve().parents[1] / ".venv" / "bin" / "fstlm"
os.execvp(command if command.exists() else "fstlm", ["fstlm", "rescore", *sys.argv[1:]])
