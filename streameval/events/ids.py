"""An id that is made of several fields, such as an account and a month, as one text."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from streameval.stats import whole_numbers

_MIDNIGHT = re.compile(r"^(\d{4}-\d\d-\d\d)[T ]00:00:00(\.0+)?(Z|\+00:00)?$")
_ESCAPES = str.maketrans({"/": "%2F", "%": "%25"})


def joined_ids(parts: Sequence[list[str | None]]) -> list[str | None]:
    """From a column for each field. A row that lacks any of them has no id."""
    escaped = ([text and text.translate(_ESCAPES) for text in part_keys(part)] for part in parts)
    return [None if None in texts else "/".join(texts) for texts in zip(*escaped, strict=True)]


def part_keys(part: list[str | None]) -> list[str | None]:
    """One spelling for each value. A workbook or a database gives a date as its midnight."""
    texts = whole_numbers.keys(part)
    if "00:00:00" not in "".join(filter(None, texts)):
        return texts
    return [text and _MIDNIGHT.sub(r"\1", text) for text in texts]


def split_ids(ids: Sequence[str | None], count: int) -> list[list[str | None]]:
    """A column for each of so many fields. An id that is not made of as many goes in the first."""

    def parts(text: str | None) -> list[str | None]:
        if text and count > 1 and text.count("/") == count - 1:
            return [*map(unquote, text.split("/"))]
        return [text, *[None] * (count - 1)]

    rows = [*map(parts, ids)]
    return [[row[place] for row in rows] for place in range(count)]
