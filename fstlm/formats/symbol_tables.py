"""Symbol tables: OpenFst's text and binary ones, and word maps with the number first."""

import re
import struct
from collections.abc import Mapping

from fstlm.errors import InputError
from fstlm.files import PathLike, decode, decode_lines, reading
from fstlm.formats.source import check_count
from fstlm.lattice.symbols import Symbols
from fstlm.stream import Stream

MAGIC = struct.pack("<i", 2125658996)
MAX_STRING_BYTES = 2**20
NUMBER_LAST = re.compile(r"(?P<symbol>.*[^ \t])[ \t]+(?P<label>[0-9]{1,18})\s*")
NUMBER_FIRST = re.compile(r"(?P<label>[0-9]{1,18})[ \t]+(?P<symbol>.+)")


def as_table(symbols: PathLike | Symbols | None) -> Symbols | None:
    """A table that may be given as its file."""
    return symbols if symbols is None or isinstance(symbols, Mapping) else read_symbols(symbols)


def read_symbols(path: PathLike) -> Symbols:
    """The symbol of each label. All that precedes a line's number is the symbol, spaces too."""
    with reading(path) as stream:
        if stream.peek(len(MAGIC)) == MAGIC:
            return read_binary_symbols(stream)[1]
        rows = {number: row for number, row in enumerate(decode_lines(stream), 1) if row}
    if not rows:
        raise InputError(f"{path}: holds no symbols")
    fitting = (
        form for form in (NUMBER_LAST, NUMBER_FIRST) if all(map(form.fullmatch, rows.values()))
    )
    layout = next(fitting, NUMBER_LAST)

    table: dict[int, str] = {}
    for number, row in rows.items():
        if not (match := layout.fullmatch(row)):
            cause = f"expected a symbol and its number, not {row[:60]!r}"
        elif table.setdefault(label := int(match["label"]), match["symbol"]) != match["symbol"]:
            cause = f"label {label} is both {table[label]!r} and {match['symbol']!r}"
        else:
            continue
        raise InputError(f"{path}: line {number}: {cause}")
    return table


def read_binary_symbols(stream: Stream) -> tuple[str, Symbols]:
    """A table's name and content."""
    if stream.take(len(MAGIC)) != MAGIC:
        raise InputError(f"expected a symbol table at byte {stream.position - len(MAGIC)}")
    name = read_string(stream)
    _, size = stream.unpack("qq")
    table = {}
    for _ in range(check_count(size, "symbols")):
        symbol = read_string(stream)
        table[stream.unpack("q")[0]] = symbol
    return name, table


def read_string(stream: Stream) -> str:
    """A string as OpenFst stores it: its length, then its bytes."""
    (length,) = stream.unpack("i")
    if not 0 <= length <= MAX_STRING_BYTES:
        raise InputError(f"a string at byte {stream.position - 4} claims {length:,} bytes")
    text = stream.take(length)
    try:
        return decode(text)
    except InputError:
        raise InputError(f"the string before byte {stream.position} is not UTF-8") from None


def pack_string(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<i", len(data)) + data
