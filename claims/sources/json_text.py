"""JSON as tools write it: one value, JSON lines, or values one after another."""

import json
import re
from collections.abc import Iterator

import msgspec

_SPACE = re.compile(r"[\s\ufeff]*")  # `cat` leaves a BOM at the start of each file that it joins
# `kubectl cluster-info dump` prints containers' logs between its lists.
_LOGS = re.compile(r"==== START logs for .*?\n==== END logs for [^\n]*\n?\s*", re.DOTALL)


def values(text: str) -> list[tuple[bytes, int]]:
    """Each top-level value, undecoded, with its first line. Raises `json.JSONDecodeError`."""
    position = _SPACE.match(text).end()  # type: ignore[union-attr]
    line = text.count("\n", 0, position) + 1
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
        return [(text[position:].encode(), line)]
    except msgspec.DecodeError:
        pass
    found, decoder = [], json.JSONDecoder()
    while position < len(text):
        if logs := _LOGS.match(text, position):
            end = logs.end()
        else:
            _, end = decoder.raw_decode(text, position)
            found.append((text[position:end].encode(), line))
        end = _SPACE.match(text, end).end()  # type: ignore[union-attr]
        line += text.count("\n", position, end)
        position = end
    return found


def item_lines(value: bytes, items: list[msgspec.Raw], line: int) -> Iterator[int]:
    """The line of each of a list's items, which are stretches of `value` in order."""
    counted = end = 0
    for item in items:
        start = value.find(memoryview(item)[: 32 if end else None], end)
        line += value.count(b"\n", counted, start)
        counted, end = start, start + len(item)
        yield line
