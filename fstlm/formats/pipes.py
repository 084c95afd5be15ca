"""Kaldi's pipes, such as `gunzip -c lat.1.gz |`, as names of files. No command is ever run.

A pipe is accepted if all that it does is decompress or decode files, which fstlm can do itself.
"""

import glob
import os
import re
import shlex
from collections.abc import Mapping

from fstlm.errors import InputError

# For each program, the options that make it write a file's content to standard output.
DECOMPRESSORS = {
    **dict.fromkeys(("cat", "zcat", "gzcat", "bzcat", "xzcat", "zstdcat"), ""),
    **dict.fromkeys(("gunzip", "unpigz", "bunzip2", "unxz", "unzstd"), "c"),
    **dict.fromkeys(("gzip", "pigz", "bzip2", "xz", "zstd"), "cd"),
}
AUDIO_DECODERS = {**DECOMPRESSORS, "flac": "cd"}
HARMLESS_OPTIONS = set("cdfkqs")
LONG_OPTIONS = {
    **dict.fromkeys(("--stdout", "--to-stdout"), "-c"),
    **dict.fromkeys(("--decompress", "--uncompress", "--decode"), "-d"),
    **dict.fromkeys(("--quiet", "--silent", "--totally-silent"), "-q"),
    "--force": "-f",
    "--keep": "-k",
}
SHELL_SYNTAX = re.compile(r"[|&;>$`{}\n]")
COMPRESSING_PIPE = re.compile(r"\|\s*gzip(?:\s+-c)?\s*>\s*(?P<path>[^\s|&;<>$`'\"]+\.gz)")


def input_files(name: str, programs: Mapping[str, str] = DECOMPRESSORS) -> list[str]:
    """Return the files that a pipe reads, with wildcards expanded. Any other name is one file.

    Raises:
        InputError: if the pipe does anything but pass files through one of `programs`.
    """
    command = name.strip()
    if not _is_pipe(command):
        return [name]
    first_stage, *filters = command.removesuffix("|").split("|")
    patterns = _file_arguments(first_stage, programs)
    if not patterns or not all(_is_decompressing_filter(stage, programs) for stage in filters):
        raise InputError(
            f"{command!r} is a shell pipe, and fstlm runs none; name the file, which may be "
            "compressed, or pipe it in as -"
        )
    return [path for pattern in patterns for path in _expand_wildcards(pattern)]


def input_file(name: str, programs: Mapping[str, str] = DECOMPRESSORS) -> str:
    """Return the one file that a line of a script names, as `input_files` finds it."""
    first, *others = input_files(name, programs)
    if others:
        raise InputError(f"{name!r} is a shell pipe that joins several files; name one file")
    return first


def output_file(name: str) -> str:
    """Return the file that `| gzip -c > FILE.gz` writes. A name that is no pipe is unchanged."""
    command = name.strip()
    if not _is_pipe(command):
        return name
    match = COMPRESSING_PIPE.fullmatch(command)
    if not match:
        raise InputError(
            f"{command!r} is a shell pipe, and fstlm runs none; name the file, which is "
            "compressed if its extension says so, or write to -"
        )
    return match["path"]


def _is_pipe(command: str) -> bool:
    return command.endswith("|") or command.startswith("|")


def _is_decompressing_filter(command: str, programs: Mapping[str, str]) -> bool:
    """Return whether a later stage of a pipe only decompresses its input, as `gunzip -c` does."""
    redirected = command.strip().removesuffix(" -") + " < INPUT"
    return _file_arguments(redirected, programs) == ["INPUT"]


def _file_arguments(command: str, programs: Mapping[str, str]) -> list[str]:
    """Return the files that a command writes out, or none if it might do anything else."""
    try:
        program, *arguments = shlex.split(command.replace("<", " < "))
    except ValueError:
        return []
    required_options = programs.get(program.rpartition("/")[2])
    if required_options is None or SHELL_SYNTAX.search(command):
        return []
    options: set[str] = set()
    files = []
    for argument in arguments:
        if argument == "<":  # a filter writes to standard output without being asked
            options.add("c")
        elif argument == "--":
            continue
        elif argument.startswith("-"):
            options.update(LONG_OPTIONS.get(argument, argument)[1:] or "-")
        else:
            files.append(argument)
    return files if set(required_options) <= options <= HARMLESS_OPTIONS else []


def _expand_wildcards(pattern: str) -> list[str]:
    """Return the files that a pattern matches, in the shell's order, or else the pattern itself."""
    if os.path.exists(pattern):  # noqa: PTH110 - Path raises for a long name
        return [pattern]
    return sorted(glob.glob(pattern)) or [pattern]  # noqa: PTH207 - the pattern may be absolute
