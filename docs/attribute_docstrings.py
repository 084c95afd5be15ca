"""A Griffe extension for the API reference, which mkdocs.yml loads.

A class's `Attributes:` section also describes internal attributes. This copies each entry to its
attribute, so that the lists of members in api.md decide which ones are shown.
"""

from typing import Any

import griffe


class AttributeDocstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for member in pkg.members.values():
            is_exported = member.is_alias and member.target_path.startswith("fstlm.")
            if is_exported and member.is_class:
                copy_descriptions(member.final_target)


def copy_descriptions(owner: griffe.Class) -> None:
    sections = owner.docstring.parse("google", warnings=False)
    attributes = griffe.DocstringSectionKind.attributes
    for entry in (entry for each in sections if each.kind is attributes for entry in each.value):
        if entry.name not in owner.all_members:  # Griffe misses `self.a, self.b = ...`
            owner.set_member(entry.name, griffe.Attribute(entry.name))
        text = entry.description
        owner.all_members[entry.name].docstring = griffe.Docstring(text[:1].upper() + text[1:])
