"""The layout of `--help`: commands and options in sections, then examples.

Typer groups options only when Rich draws the help, and Rich also wraps example commands and puts
usage errors in boxes. These classes print the same groups as plain text.
"""

import inspect
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

Row = tuple[str, str]  # a flag, argument or command, and its help

EXAMPLES_HEADING = "\n\nExamples:\n"  # in a command's docstring
ARGUMENTS = "Arguments"
GENERAL = "General"  # the section of `--help` itself


class Section(StrEnum):
    """A heading for related options. A command's help shows its sections in this order."""

    INPUT = "Input"
    ENCODING = "Encoding"
    MODELS = "Models"
    NETWORK = "Network"
    TRAINING = "Training"
    WEIGHTS = "Weights"
    EVALUATION = "Evaluation"
    TUNING = "Tuning"
    OUTPUT = "Output"
    SEARCH = "Search"
    CTC = "CTC decoding"
    SPEECH_SEARCH = "Attention decoding"
    DECISION = "MBR and confidences"
    CONTEXT = "Context"
    HARDWARE = "Hardware"
    LARGE_RUNS = "Large runs"

    def option(self, *flags: str, **settings: Any) -> Any:
        """Declare an option in this section, with the arguments of `typer.Option`.

        Give `show_default` a text where the default value itself, such as None, says too little.
        """
        return typer.Option(*flags, rich_help_panel=self, **settings)


class Command(TyperCommand):
    """A command whose help lists its options by section."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [str(each.metavar) for each in self.params if _is_argument(each)]
        return ["[OPTIONS]", *arguments]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Row]] = {title: [] for title in (ARGUMENTS, *Section, GENERAL)}
        for parameter in self.get_params(ctx):
            sections[section_of(parameter)].append(_row(parameter, ctx))
        _write_help(self, sections, ctx, formatter)


class Program(TyperGroup):
    """The `fstlm` program, whose help lists its commands by purpose."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Row]] = defaultdict(list)
        commands: Mapping[str, Any] = self.commands
        for name, command in commands.items():
            summary = (command.help or "").partition("\n")[0]
            sections[command.rich_help_panel].append((name, summary))
        sections[GENERAL] = [_row(parameter, ctx) for parameter in self.get_params(ctx)]
        _write_help(self, sections, ctx, formatter)


def section_of(parameter: Any) -> str:
    """Return the heading that an argument or option is listed under."""
    if _is_argument(parameter):
        return ARGUMENTS
    return getattr(parameter, "rich_help_panel", None) or GENERAL


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _row(parameter: Any, ctx: Any) -> Row:
    """Return a parameter's flags, and its help with its default or a note that it is required."""
    if _is_argument(parameter):
        return parameter.metavar, parameter.help
    flags, _ = parameter.get_help_record(ctx)
    if parameter.required:
        return flags, f"{parameter.help} [required]"
    default = parameter.default
    if isinstance(parameter.show_default, str):
        default = parameter.show_default
    elif default is None or parameter.is_flag:
        return flags, parameter.help
    elif isinstance(default, float):
        default = f"{default:g}"
    return flags, f"{parameter.help} [default: {default}]"


def _write_help(
    command: Command | Program, sections: Mapping[str, Sequence[Row]], ctx: Any, formatter: Any
) -> None:
    """Write the usage, the description, the sections that have rows, and the examples."""
    docstring = inspect.cleandoc(command.help or "")
    description, _, examples = docstring.partition(EXAMPLES_HEADING)

    command.format_usage(ctx, formatter)
    for paragraph in description.split("\n\n"):
        formatter.write_paragraph()
        formatter.write(_wrapped(paragraph, formatter.width, "  "))

    name_width = max(len(name) for rows in sections.values() for name, _ in rows)
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                for name, text in rows:
                    formatter.write(_wrapped(text, formatter.width, f"  {name:{name_width}}  "))

    if examples:
        with formatter.section("Examples"):  # never wrapped, so that they can be copied
            formatter.write(textwrap.indent(textwrap.dedent(examples), "  ") + "\n")


def _wrapped(text: str, width: int, label: str) -> str:
    """Wrap text in a column to the right of a label, without splitting a flag at its hyphens."""
    lines = textwrap.wrap(
        text,
        width,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines) + "\n"
