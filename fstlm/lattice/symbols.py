"""Symbols: what the labels on arcs stand for."""

from collections.abc import Mapping

Symbols = Mapping[int, str]

EPSILON = "<eps>"

# Marks that decoders put on arcs. They are not scored, counted or printed.
NON_WORDS = frozenset(
    {EPSILON, "<epsilon>", "<s>", "</s>", "<sil>"}
    | {"!NULL", "!SENT_START", "!SENT_END", "!ENTER", "!EXIT"}
)
