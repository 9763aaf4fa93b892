"""From the messages of one partition to events. They are JSON, or Avro with a schema registry.

Only a message's value is read, and not its key, headers or time. So a schema's id must be in the
value's frame. Protobuf is not read.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Raw

from streameval.config.environment import Secrets
from streameval.config.settings import KafkaSource
from streameval.errors import StreamevalError
from streameval.events.jsons import documents, is_json, read_each
from streameval.events.table import Table
from streameval.events.validate import Decoded, wanted
from streameval.monitor.engine import Engine
from streameval.sources.groups import SourceGroup

FRAME = 5

_NO_SUCH_SUBJECT, _NO_SUCH_SCHEMA = 40401, 40403
_HIGHEST_ID = 2**31 - 1  # past it, a registry answers as if its own address were wrong
_ASK_AGAIN_SECONDS = 10  # for a schema that it did not have
# The source has its own pauses between tries, and must be able to stop.
_REGISTRY_DEFAULTS = {"timeout": "10", "max.retries": "0"}

Key = tuple[str, int]  # a topic, and the id of a schema

Message = tuple[int, bytes | None]  # an offset and a value


class Undecodable(Exception):
    """The message is at fault, and not the registry."""


class Registry:
    """Reads Avro messages, whose schemas are in a Confluent Schema Registry."""

    def __init__(self, options: Mapping[str, str], secrets: Secrets) -> None:
        given = {
            key: secrets.expanded(value, f"schema_registry.{key}") for key, value in options.items()
        }
        typed = {
            key: int(value) if value.isdecimal() else value
            for key, value in (_REGISTRY_DEFAULTS | given).items()
        }
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient

            from streameval.sources.kafka.avro import AvroReader

            self._client, self._new_reader = SchemaRegistryClient(typed), AvroReader
        except ImportError:
            raise StreamevalError(
                "schema_registry needs more of the client: pip install 'confluent-kafka[avro]'"
            ) from None
        except (TypeError, ValueError, OSError) as error:
            raise StreamevalError(f"schema_registry: {secrets.redacted(str(error))}") from None
        self._schemas: dict[Key, tuple[Any, dict[str, str]]] = {}  # each with its references
        self._readers: dict[Key, AvroReader] = {}
        self._unknown_until: dict[Key, float] = {}
        self._awaited: Key | None = None

    def as_json(self, topic: str, value: bytes) -> bytes:
        """Raises StreamevalError if the registry fails, so that the message is read again."""
        number = int.from_bytes(value[1:FRAME])
        key = topic, number
        if number > _HIGHEST_ID or not self._has(key):
            raise Undecodable(f"the registry has no schema {number}")
        schema, references = self._schemas[key]
        kind = schema.schema_type or "AVRO"
        if kind == "JSON":
            return value[FRAME:]
        if kind != "AVRO":
            raise Undecodable(f"its schema, {number}, is {kind}: send Avro or JSON")
        try:
            if key not in self._readers:
                self._readers[key] = self._new_reader(schema.schema_str, references)
            return self._readers[key].as_json(value[FRAME:])
        except Exception as error:  # fastavro fails in many ways
            raise Undecodable(f"not Avro of the schema {number} ({type(error).__name__})") from None

    def require_back(self) -> None:
        """After a failure, so that the source stays down and its group is left in peace."""
        if self._awaited is not None:
            self._has(self._awaited)

    def _has(self, key: Key) -> bool:
        """Whether the registry has this schema, which is then fetched."""
        if key in self._schemas or time.monotonic() < self._unknown_until.get(key, 0):
            return key in self._schemas
        self._awaited = key
        try:
            if schema := self._fetch(*key):
                self._schemas[key] = schema, self._references(schema)
            else:
                self._unknown_until[key] = time.monotonic() + _ASK_AGAIN_SECONDS
        except Exception as error:  # of whichever HTTP library the client has chosen
            raise StreamevalError(
                f"the schema registry does not give the schema {key[1]} "
                f"({str(error)[:200] or type(error).__name__}); waiting for it"
            ) from None
        self._awaited = None
        return key in self._schemas

    def _fetch(self, topic: str, number: int) -> Any:
        """The schema, or None. Each context numbers its own schemas, and the topic's subject
        tells the context. A producer may also name its subjects otherwise, as after records."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        for subject in (f"{topic}-value", None):
            try:
                return self._client.get_schema(number, subject)
            except SchemaRegistryError as error:
                if error.error_code not in (_NO_SUCH_SUBJECT, _NO_SUCH_SCHEMA):
                    raise
        return None

    def _references(self, schema: Any) -> dict[str, str]:
        """The texts of the schemas that it names, each after those that it names itself."""
        texts: dict[str, Any] = {}
        for reference in schema.references or ():
            named = self._client.get_version(reference.subject, reference.version, True).schema
            texts |= self._references(named) | {reference.name: named.schema_str}
        return texts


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
