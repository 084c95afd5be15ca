"""Matching the ways to name a language: `de`, `German`, `de_DE` and `deu_Latn`."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from fstlm.errors import InputError, requires_extra


def iso_code(name: str | None) -> str | None:
    """Return a language's shortest ISO 639 code, or None if the name is None or no language's."""
    language = _parse(name) if name else None
    return language.language if language else None


def checked_iso_code(name: str | None) -> str | None:
    """Return `iso_code(name)`, but raise InputError for a name that is no language's."""
    code = iso_code(name)
    if name and not code:
        raise InputError(f"knows no language {name!r}; give a code such as en or de")
    return code


def model_code(name: str, codes: Collection[str]) -> str:
    """Return the one of a model's language codes that a name means.

    Raises:
        InputError: the model has no code for the language, or several.
    """
    if name in codes:
        return name
    language = checked_iso_code(name)
    matches = [code for code in codes if iso_code(code) == language]
    if len(matches) > 1:  # as with Chinese in its two scripts
        script = _parse(name).maximize().script
        in_script = [code for code in matches if _parse(code).maximize().script == script]
        matches = in_script or matches
    if not matches:
        raise InputError(f"knows no language {name!r}; its codes are {', '.join(sorted(codes))}")
    if len(matches) > 1:
        raise InputError(f"has several codes for {name!r}; give one of {', '.join(matches)}")
    return matches[0]


def _parse(name: str) -> Any:
    """Return the `langcodes.Language` for a code or an English name, or None."""
    with requires_extra("hf"):
        import langcodes

        with suppress(ValueError):
            language = langcodes.Language.get(name)
            if langcodes.tag_is_valid(language.language or ""):
                return language.prefer_macrolanguage()
        with suppress(LookupError):
            if name.replace(" ", "").isalpha():  # `find` would ignore the rest of a name
                return langcodes.find(name, language="en").prefer_macrolanguage()
    return None
