"""Install fstlm as users do, each time in a clean environment, and follow the tutorial there.

Usage: python -m recipes.shipping [wheel] [git] [oldest]

`git` installs the last commit. `oldest` runs the tests with each dependency at its lower bound.
"""

import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from recipes.running import ROOT

PIP_INSTALL = "pip", "install", "--quiet", "--no-compile"
TYPED = "import fstlm, pathlib; assert pathlib.Path(fstlm.__file__).with_name('py.typed').exists()"


def lower_bounds() -> list[str]:
    """Return the requirements of the package and its users' extras, each at its oldest version."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = list(project["dependencies"])
    for name, extra in project["optional-dependencies"].items():
        if name not in ("dev", "test"):
            requirements += extra
    return [requirement.replace(">=", "==") for requirement in requirements]


def check(method: str, folder: Path) -> None:
    """Install fstlm in a new environment in `folder`, and raise an error unless it works."""
    venv.create(folder / "venv", with_pip=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{folder / 'venv' / 'bin'}{os.pathsep}{environment['PATH']}"

    def run(*command: object, cwd: Path = folder) -> None:
        subprocess.run(list(map(str, command)), cwd=cwd, env=environment, check=True)

    if method == "oldest":
        run(*PIP_INSTALL, "--editable", f"{ROOT}[dev,test]", *lower_bounds())
        run("pytest", "--numprocesses", "auto", cwd=ROOT)
        return
    if method == "wheel":
        run("pip", "wheel", "--quiet", "--no-deps", ROOT)
        run(*PIP_INSTALL, next(folder.glob("fstlm-*.whl")))
    else:
        run(*PIP_INSTALL, f"git+{ROOT.as_uri()}")
    run("python", "-c", TYPED)
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    run("sh", "-ec", "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL)))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        if argument not in ("wheel", "git", "oldest"):
            sys.exit(__doc__)
        with TemporaryDirectory() as scratch:
            check(argument, Path(scratch))
        print(f"{argument}: works")
