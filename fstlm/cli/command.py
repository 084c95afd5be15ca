"""What every command does before its own work: check its options and the files that they name."""

from collections import Counter
from contextvars import ContextVar
from typing import Any

from fstlm.cli.console import log
from fstlm.cli.file_arguments import check_files
from fstlm.cli.help_layout import Command
from fstlm.errors import InputError
from fstlm.files import protecting_inputs

# The running command's flags that are on its command line, by the names of their parameters.
_given_flags: ContextVar[dict[str, str]] = ContextVar("given_flags")


class CheckedCommand(Command):
    """A command that notices a repeated option, and never replaces a file that it reads."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        options = [each for each in parameters if each.param_type_name == "option"]
        _given_flags.set({str(option.name): _flag_used(option, args) for option in options})
        for option, count in Counter(options).items():
            if count > 1 and option.metavar and not option.multiple:
                log.warning("%s is given %d times, and only the last counts", option.opts[0], count)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        input_files, updated_files = check_files(str(self.name), self.params, ctx.params)
        with protecting_inputs(input_files, updated_files):
            return super().invoke(ctx)


def _flag_used(option: Any, args: list[str]) -> str:
    """Return an option's first flag, or its negative form if the command line has that."""
    return next((flag for flag in option.secondary_opts if flag in args), option.opts[0])


def is_given(name: str) -> bool:
    """Return whether an option, named as its parameter is, is on the command line."""
    return name in _given_flags.get({})


def warn_if_given(*names: str, reason: str) -> None:
    """Warn of each of these options that is on the command line: it has no effect, for `reason`."""
    for name in filter(is_given, names):
        log.warning("%s has no effect %s", _given_flags.get()[name], reason)


def refuse_if_given(*names: str, reason: str) -> None:
    """Raise InputError, with the flag and then `reason`, if one of these options is given."""
    for name in filter(is_given, names):
        raise InputError(f"{_given_flags.get()[name]} {reason}")
