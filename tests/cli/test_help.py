"""The help is grouped, complete and readable, and its examples are valid commands."""

import re
import shlex
import subprocess
import sys

import pytest
import typer

from fstlm.cli import app
from fstlm.cli.help_layout import ARGUMENTS, Section, section_of

PROGRAM = typer.main.get_command(app)
each_command = pytest.mark.parametrize("name", PROGRAM.commands)


@pytest.fixture
def help_of(run, monkeypatch):
    def printed(*command, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        done = run(*command, "--help")
        assert (done.status, done.err) == (0, "")
        return done.out

    return printed


def examples_in(help_text):
    """Return the arguments of each `fstlm` command under Examples, as a shell would split them."""
    script = help_text.partition("\nExamples:\n")[2].replace("\\\n", "")
    lines = [shlex.split(line, comments=True) for line in script.splitlines()]
    return [words[1:] for words in lines if words[:1] == ["fstlm"]]


def assert_parse(examples):
    for name, *arguments in examples:
        context = PROGRAM.commands[name].make_context(name, arguments)  # raises on a wrong call
        assert context.args == []


@each_command
def test_every_command_has_examples_that_parse(help_of, name):
    examples = examples_in(help_of(name))
    assert name in [example[0] for example in examples]
    assert_parse(examples)
    assert examples_in(help_of(name, columns=50)) == examples


@each_command
def test_every_option_has_help_and_a_section(help_of, name):
    help_text = help_of(name)
    sections = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", help_text, re.M))
    for parameter in PROGRAM.commands[name].params:
        section = section_of(parameter)
        assert section in (ARGUMENTS, *Section), parameter.name
        rows = " ".join(sections[section].split())
        assert parameter.help.endswith(".") and parameter.help in rows
        flags = [] if section == ARGUMENTS else [*parameter.opts, *parameter.secondary_opts]
        names = re.findall(r"[^\s,]+", rows)
        assert {*flags, parameter.metavar} - {None} <= {*names}
    assert max(map(len, help_text.splitlines())) <= 80


def test_the_program_lists_every_command_under_a_heading(help_of):
    help_text = help_of()
    for name, command in PROGRAM.commands.items():
        assert re.search(f"^{command.rich_help_panel}:\n(  .*\n)*  {name}  ", help_text, re.M)
    assert examples_in(help_text)
    assert_parse(examples_in(help_text))
    assert max(map(len, help_text.splitlines())) <= 80


def test_a_usage_error_is_plain_text_on_stderr(run):
    done = run("nbest", "a.far")
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith("Usage: fstlm nbest [OPTIONS] LATTICES...\n")
    assert done.err.endswith("Error: Missing option '-n'.\n")


def test_the_help_imports_nothing_slow():
    program = (
        "import atexit, sys; from fstlm.cli import main; slow = {'rich', 'numba', 'pynini'}; "
        "atexit.register(lambda: print(slow & sys.modules.keys())); main(['train', '--help'])"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")
