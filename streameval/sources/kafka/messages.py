"""From the messages of one partition to a Table, and the position after them."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np
from msgspec import Struct

from streameval.events.jsons import documents, record_reader
from streameval.events.table import Table


class Position(Struct, frozen=True, omit_defaults=True):
    """The next offset, and the checksum of the message before. Every later release must load it."""

    offset: int
    crc: int | None = None
    topic_id: str | None = None  # of the topic that the offset is known to belong to


def checksum(value: bytes | None) -> int:
    return crc32(value or b"")


def table(messages: Iterable[tuple[int, bytes | None]], paths: tuple[str, ...]) -> Table:
    """Each event has its message's offset for a line. A tombstone holds none."""
    events = [(offset, each) for offset, value in messages if value for each in documents(value)]
    offsets = np.array([offset for offset, _ in events], np.int64)
    read = record_reader(paths).each([each for _, each in events], 0)
    malformed = [(int(offsets[place]), problem) for place, problem in read.malformed]
    return Table(offsets[read.lines], read.columns, malformed)
