"""Installs fstlm as users do, each way in a clean environment, and follows the tutorial there.

Usage: python -m recipes.shipping [wheel] [git] [oldest]

`git` installs the last commit. `oldest` runs the tests with each dependency at its lower bound.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from recipes.running import ROOT

PIP = "pip", "install", "--quiet", "--no-compile"
TYPED = "import fstlm, pathlib; assert pathlib.Path(fstlm.__file__).with_name('py.typed').exists()"


def lower_bounds() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        own for name, own in project["optional-dependencies"].items() if name not in ("dev", "test")
    ]
    return [each.replace(">=", "==") for own in (project["dependencies"], *extras) for each in own]


def check(way: str, folder: Path) -> None:
    venv.create(folder / "venv", with_pip=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{folder / 'venv' / 'bin'}{os.pathsep}{environment['PATH']}"

    def run(*command: object, cwd: Path = folder) -> None:
        subprocess.run(list(map(str, command)), cwd=cwd, env=environment, check=True)

    if way == "oldest":
        run(*PIP, "--editable", f"{ROOT}[dev,test]", *lower_bounds())
        run("pytest", "--numprocesses", "auto", "--dist", "worksteal", cwd=ROOT)
        return
    if way == "wheel":
        run("pip", "wheel", "--quiet", "--no-deps", ROOT)
    run(*PIP, f"git+{ROOT.as_uri()}" if way == "git" else next(folder.glob("fstlm-*.whl")))
    for data in ("lattices/sample", "models/demo"):
        shutil.copytree(ROOT / data, folder / data)
    run("python", "-c", TYPED)
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    run("sh", "-ec", "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL)))


if __name__ == "__main__":
    for asked in sys.argv[1:]:
        if asked not in ("wheel", "git", "oldest"):
            sys.exit(__doc__)
        with TemporaryDirectory() as scratch:
            check(asked, Path(scratch))
        print(f"{asked}: works")
