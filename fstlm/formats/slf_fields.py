"""The lines of HTK's Standard Lattice Format: fields of the form `name=value`."""

import re
from collections.abc import Mapping

from fstlm.errors import InputError, error_context
from fstlm.files import decode
from fstlm.formats import columns
from fstlm.lattice.arrays import Floats, Ints

Fields = dict[bytes, bytes]

ABBREVIATIONS = {
    **{b"NODES": b"N", b"LINKS": b"L", b"UTTERANCE": b"U", b"START": b"S", b"END": b"E"},
    **{b"WORD": b"W", b"time": b"t", b"acoustic": b"a", b"language": b"l", b"ngram": b"n"},
}
# Many programs escape nothing, so a quote that is never closed is part of the word, and so is a
# backslash that ends it.
FIELD = re.compile(
    rb"""\s*(?P<name>[^\s=]+)=(?:
        (?P<quote>["'])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\])+)(?P=quote)(?=\s|$)
        |(?P<bare>(?:\\(?!\s+\w+=).|\S)*))""",
    re.X | re.S,
)
ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)", re.S)
NEEDS_CARE = re.compile(rb"""\\|=["']""")
NEEDS_ESCAPE = re.compile(r"""^["']|[\\\x00- ]""")


def split_fields(line: bytes, number: int, escapes: bool) -> Fields:
    if not (escapes and NEEDS_CARE.search(line)):
        try:
            return dict([field.split(b"=", 1) for field in line.split()])
        except ValueError:
            pass  # the slow way finds the fault
    fields, at = {}, 0
    while at < len(line) and not line[at:].lstrip().startswith(b"#"):
        if not (field := FIELD.match(line, at)):
            raise InputError(f"line {number}: expected name=value, not {columns.shown(line[at:])}")
        fields[field["name"]] = ESCAPE.sub(_unescaped, field["quoted"] or field["bare"])
        at = field.end()
    return fields


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1]


def escaped(text: str) -> str:
    return NEEDS_ESCAPE.sub(lambda m: f"\\{ord(m[0]):03o}" if m[0] <= " " else "\\" + m[0], text)


class Table:
    """Lines of one kind, read a field at a time."""

    def __init__(self, lines: Mapping[int, bytes], escapes: bool = True) -> None:
        self.lines = list(lines)
        self.rows = [split_fields(line, number, escapes) for number, line in lines.items()]
        self.names = set[bytes]().union(*self.rows)
        if not self.names.isdisjoint(ABBREVIATIONS):
            self.rows = [{ABBREVIATIONS.get(n, n): v for n, v in row.items()} for row in self.rows]
            self.names = set[bytes]().union(*self.rows)

    def column(self, name: bytes, default: bytes = b"") -> list[bytes]:
        return [row.get(name, default) for row in self.rows]

    def numbers(self, name: bytes, below: int) -> Ints:
        meaning = f"{name.decode()}= with a number below {below}"
        return columns.integers(self.column(name), self.lines, meaning, below)

    def reals(self, name: bytes, default: bytes = b"0") -> Floats:
        meaning = f"a number after {name.decode()}="
        return columns.reals(self.column(name, default), self.lines, meaning)


class Header:
    """The fields before the nodes and links."""

    def __init__(self, lines: dict[int, bytes]) -> None:
        table = Table(lines)
        rows = zip(table.lines, table.rows, strict=True)
        self._fields = {name: (value, line) for line, row in rows for name, value in row.items()}

    def __contains__(self, name: str) -> bool:
        return name.encode() in self._fields

    def text(self, name: str, default: str) -> str:
        value, line = self._fields.get(name.encode(), (b"", 0))
        with error_context(f"line {line}"):
            return decode(value) or default

    def real(self, name: str, default: float) -> float:
        value, line = self._fields.get(name.encode(), (b"%r" % default, 0))
        number = float(columns.reals([value], [line], f"a number after {name}=")[0])
        if not abs(number) < 1e30:
            raise InputError(f"line {line}: {name}={number} is out of range")
        return number

    def count(self, name: str, below: int) -> int:
        if name not in self:
            raise InputError(f"the header lacks {name}=")
        value, line = self._fields[name.encode()]
        return int(
            columns.integers([value], [line], f"{name}= with a number below {below:,}", below)[0]
        )
