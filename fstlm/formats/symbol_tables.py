"""Symbol tables: OpenFst's text and binary formats, and word maps with the number first."""

import re
import struct
from collections.abc import Collection, Mapping

from fstlm.errors import InputError
from fstlm.files import PathLike, decode_lines, decode_utf8, reading
from fstlm.formats.lattice_file import check_count
from fstlm.lattice.symbols import Symbols
from fstlm.stream import Stream

MAGIC = struct.pack("<i", 2125658996)
MAX_STRING_BYTES = 2**20
NUMBER_LAST = re.compile(r"(?P<symbol>.*[^ \t])[ \t]+(?P<label>[0-9]{1,18})\s*")
NUMBER_FIRST = re.compile(r"(?P<label>[0-9]{1,18})[ \t]+(?P<symbol>.+)")


def load_symbols(symbols: PathLike | Symbols | None) -> Symbols | None:
    """Read a symbol table if given its path. Return a mapping, or None, unchanged."""
    if symbols is None or isinstance(symbols, Mapping):
        return symbols
    return read_symbols(symbols)


def read_symbols(path: PathLike) -> Symbols:
    """Read a text or binary symbol table, and return the symbol of each label.

    In text, everything on a line but its number is the symbol, which may contain spaces.
    """
    with reading(path) as stream:
        if stream.peek(len(MAGIC)) == MAGIC:
            _, symbols = read_binary_symbols(stream)
            return symbols
        lines = {number: line for number, line in enumerate(decode_lines(stream), 1) if line}
    if not lines:
        raise InputError(f"{path}: holds no symbols")

    line_pattern = _choose_line_pattern(lines.values())
    table: dict[int, str] = {}
    for line_number, line in lines.items():
        match = line_pattern.fullmatch(line)
        if not match:
            raise InputError(
                f"{path}: line {line_number}: expected a symbol and its number, not {line[:60]!r}"
            )
        label = int(match["label"])
        symbol = match["symbol"]
        if table.setdefault(label, symbol) != symbol:
            raise InputError(
                f"{path}: line {line_number}: label {label} is both {table[label]!r} and {symbol!r}"
            )
    return table


def _choose_line_pattern(lines: Collection[str]) -> re.Pattern[str]:
    """Return the column order that fits every line. OpenFst's is used if both or neither do."""
    for pattern in (NUMBER_LAST, NUMBER_FIRST):
        if all(map(pattern.fullmatch, lines)):
            return pattern
    return NUMBER_LAST


def read_binary_symbols(stream: Stream) -> tuple[str, Symbols]:
    """Read a binary symbol table from a stream. Return its name and the symbol of each label."""
    if stream.take(len(MAGIC)) != MAGIC:
        raise InputError(f"expected a symbol table at byte {stream.position - len(MAGIC)}")
    name = read_string(stream)
    _next_free_label, size = stream.unpack("qq")
    table = {}
    for _ in range(check_count(size, "symbols")):
        symbol = read_string(stream)
        (label,) = stream.unpack("q")
        table[label] = symbol
    return name, table


def read_string(stream: Stream) -> str:
    """Read a string as OpenFst stores it: a 32-bit length, then that many bytes."""
    (length,) = stream.unpack("i")
    if not 0 <= length <= MAX_STRING_BYTES:
        raise InputError(f"a string at byte {stream.position - 4} claims {length:,} bytes")
    data = stream.take(length)
    try:
        return decode_utf8(data)
    except InputError:
        raise InputError(f"the string before byte {stream.position} is not UTF-8") from None


def pack_string(text: str) -> bytes:
    """Serialise a string as OpenFst stores it: a 32-bit length, then that many bytes."""
    data = text.encode()
    return struct.pack("<i", len(data)) + data
