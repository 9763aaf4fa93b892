"""From the messages of one partition to a Table, and the position after them."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
from msgspec import Struct

from streameval.events.jsons import documents, read_each
from streameval.events.table import Table


class Offset(Struct, frozen=True, omit_defaults=True):
    """The next offset, and the checksum of the message before. Every later release must load it."""

    offset: int
    crc: int | None = None
    topic_id: str | None = None  # of the topic that the offset is known to belong to


def checksum(value: bytes | None) -> int:
    return crc32(value or b"")


def table(messages: Sequence[tuple[int, bytes | None]], paths: tuple[str, ...]) -> Table:
    """Each event has its message's offset for a line. A tombstone is skipped."""
    events = [
        (offset, each) for offset, value in messages for each in documents(value or b"") or [b""]
    ]
    offsets = np.array([offset for offset, _ in events], np.int64)
    read = read_each([each for _, each in events], paths, 0)
    malformed = [(int(offsets[place]), problem) for place, problem in read.malformed]
    return Table(offsets[read.lines], read.columns, malformed, read.skipped)
