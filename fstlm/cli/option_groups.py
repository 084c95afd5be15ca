"""Option groups: dataclasses whose fields are options, so that commands can share them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Adapt a command that takes option groups to Typer, which knows only single options.

    Returns:
        A function whose signature has each group's fields in place of the group. It gathers the
        parsed values into the groups again, and calls the command.
    """
    group_classes: dict[str, type] = {}
    group_fields: dict[str, list[str]] = {}
    options: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        annotation = parameter.annotation
        if isinstance(annotation, type) and is_dataclass(annotation):
            fields = inspect.signature(annotation).parameters
            group_classes[name] = annotation
            group_fields[name] = list(fields)
            options += fields.values()
        else:
            options.append(parameter)

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        groups = {}
        for name, group_class in group_classes.items():
            groups[name] = group_class(**{field: values.pop(field) for field in group_fields[name]})
        command(**groups, **values)

    keywords = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    expanded.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    expanded.__annotations__ = {option.name: option.annotation for option in options}
    return expanded
