"""From the messages of one partition to events, and the position after them."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
from msgspec import Raw, Struct

from streameval.config.settings import KafkaSource
from streameval.events.jsons import documents, is_json, read_each
from streameval.events.table import Table
from streameval.events.validate import Decoded, wanted
from streameval.monitor.engine import Engine
from streameval.sources.groups import SourceGroup
from streameval.sources.kafka.registry import FRAME, Registry, Undecodable

Message = tuple[int, bytes | None]  # an offset and a value


class Offset(Struct, frozen=True, omit_defaults=True):
    """The next offset, and the checksum of the message before. Every later release must load it."""

    offset: int
    crc: int | None = None
    topic_id: str | None = None  # of the topic that the offset is known to belong to


def checksum(value: bytes | None) -> int:
    return crc32(value or b"")


class Messages:
    def __init__(self, sources: SourceGroup[KafkaSource], registry: Registry | None) -> None:
        self._sources, self._registry = sources, registry

    def decode(self, engine: Engine, topic: str, messages: Sequence[Message]) -> Decoded:
        """Each event has its message's offset for a line. A tombstone is skipped."""
        events, malformed = list[tuple[int, bytes | Raw]](), []
        for offset, value in messages:
            try:
                found = documents(self._json(topic, value or b"")) or [b""]
                events += ((offset, document) for document in found)
            except Undecodable as error:
                malformed.append((offset, str(error)))
        offsets = np.array([offset for offset, _ in events], np.int64)
        paths = wanted(self._sources.reading(engine.config))
        read = read_each([document for _, document in events], paths, 0)
        malformed += ((int(offsets[place]), problem) for place, problem in read.malformed)
        table = Table(offsets[read.lines], read.columns, sorted(malformed), read.skipped)
        return self._sources.decode(engine, [table])

    def _json(self, topic: str, value: bytes) -> bytes:
        """Without the frame of a schema registry: a zero, and the schema's id in four bytes."""
        if not value.startswith(b"\0") or len(value) <= FRAME:
            return value
        if value[FRAME] in b"{[" and is_json(value[FRAME:]):
            return value[FRAME:]
        if not self._registry:
            raise Undecodable("not a JSON object, but perhaps Avro: set schema_registry")
        return self._registry.as_json(topic, value)
