"""The offsets of each partition: those that the brokers hold, and the one that is stored.

A remade topic is known by its new id. Where the brokers give none, it counts as remade if it ends
before the stored offset, or if the last message read has changed. So a new topic with the same
message at that offset passes for the old one. And a partition that was only cut back looks remade,
so that its events with no id count twice.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

from confluent_kafka import IsolationLevel, KafkaError, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from msgspec import Struct

from streameval.events.validate import Decoded
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.sources.source import ResumableSource

_TIMEOUT = 5.0

_AT_THE_END = -1  # the offset of a partition that starts at its end, until its leader tells that


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"topic {self.topic}, partition {self.number}"


class Span(NamedTuple):
    first: int
    end: int


@dataclass(frozen=True)
class Metadata:
    """What the brokers say of the topics: their ids, their partitions, and where each one ends."""

    began: float  # on the monotonic clock
    cluster: str
    partitions: set[Partition]
    spans: dict[Partition, Span]  # of those whose leaders answered
    topic_ids: dict[str, str]  # where the brokers gave one
    missing: set[str]  # topics that do not exist
    problems: list[str]


class MetadataClient:
    """Has a client of its own, as only an admin client is told a topic's id."""

    def __init__(self, options: Mapping[str, str], topics: Iterable[str]) -> None:
        self._topics = list(topics)
        # It would only repeat what the consumer logs.
        self._admin = AdminClient({**options}, logger=logging.Logger("unheard", logging.CRITICAL))

    def close(self) -> None:
        self._admin.__exit__(None, None, None)

    def fetch(self) -> Metadata:
        """Raises only if no broker answers. Whatever else fails is one of its problems."""
        began = time.monotonic()
        self._admin.poll(0)  # or its log lines pile up
        leaders: dict[Partition, int] = {}
        missing, problems = set(), []
        for topic in self._topics:
            cluster = self._admin.list_topics(topic, _TIMEOUT)
            found = cluster.topics[topic]
            for number, partition in found.partitions.items():
                leaders[Partition(topic, number)] = partition.leader
            if found.error:
                problems.append(f"topic {topic}: {found.error.str()}")
                if found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    missing.add(topic)
        spans, failures = self._spans(leaders)
        problems += (f"{partition}: {failure}" for partition, failure in sorted(failures.items()))
        # The ids come last, so that a new topic's offsets never stand beside the old one's id.
        ids = self.topic_ids(self._topics) if cluster.controller_id in cluster.brokers else {}
        return Metadata(
            began, cluster.cluster_id or "", set(leaders), spans, ids, missing, problems
        )

    def topic_ids(self, topics: Iterable[str]) -> dict[str, str]:
        """The controller is asked. Before Kafka 2.8 it answers with an id of zero."""
        asked = TopicCollection(list(topics))
        answers = self._admin.describe_topics(asked, request_timeout=_TIMEOUT)
        ids = {}
        for topic, answer in answers.items():
            uuid = None if answer.exception() else answer.result().topic_id
            if uuid and (uuid.get_most_significant_bits() or uuid.get_least_significant_bits()):
                ids[topic] = str(uuid)
        return ids

    def _spans(
        self, leaders: Mapping[Partition, int]
    ) -> tuple[dict[Partition, Span], dict[Partition, str]]:
        led: defaultdict[int, list[Partition]] = defaultdict(list)
        for partition, leader in leaders.items():
            led[leader].append(partition)
        failures = dict.fromkeys(led.pop(-1, []), "it has no leader; waiting for one")
        # Each leader is asked apart, as one that hangs fails the whole of a request.
        requests = [
            self._admin.list_offsets(
                {TopicPartition(*partition): which for partition in partitions},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=_TIMEOUT,
            )
            for which in (OffsetSpec.earliest(), OffsetSpec.latest())  # type: ignore[no-untyped-call]
            for partitions in led.values()
        ]
        offsets: defaultdict[Partition, list[int]] = defaultdict(list)
        for request in requests:
            for asked, answer in request.items():
                partition = Partition(asked.topic, asked.partition)
                error = answer.exception()
                # A request that timed out gives no error, but an offset below zero.
                if error or answer.result().offset < 0:
                    cause = error.args[0].str() if error else "timed out"
                    failures[partition] = f"its leader gives no offsets ({cause}); trying again"
                else:
                    offsets[partition].append(answer.result().offset)
        answered = (partition for partition in offsets if partition not in failures)
        return {partition: Span(*offsets[partition]) for partition in answered}, failures


class Offset(Struct, frozen=True, omit_defaults=True):
    """The next offset, and the checksum of the message before. Every later release must load it."""

    offset: int
    crc: int | None = None
    topic_id: str | None = None  # of the topic that the offset is known to belong to


def checksum(value: bytes | None) -> int:
    return crc32(value or b"")


class Offsets:
    """Those of one cluster. Only these match the counts, so the group's offsets are never read."""

    def __init__(self, source: ResumableSource, engine: Engine, cluster: str) -> None:
        self._source, self._engine = source, engine
        self._prefix = f"{source.prefix}{cluster}:"
        self._stored: dict[Partition, Offset] = {}
        for key, position in engine.positions(Offset, self._prefix).items():
            topic, number = key.split(":")[-2:]
            self._stored[Partition(topic, int(number))] = position

    def __getitem__(self, partition: Partition) -> Offset:
        return self._stored[partition]

    def offset(self, partition: Partition, default: int) -> int:
        at = self._stored.get(partition)
        return default if at is None or at.offset == _AT_THE_END else at.offset

    def skip_history(self, metadata: Metadata) -> None:
        """For `latest`. Once a topic has any position, the rest of it is read from the start."""
        known = {partition.topic for partition in self._stored}
        moved = {Partition(topic, 0): Offset(0) for topic in metadata.missing - known}
        new = {partition for partition in metadata.partitions if partition.topic not in known}
        for partition in new:
            end = metadata.spans[partition].end if partition in metadata.spans else _AT_THE_END
            moved[partition] = Offset(end, topic_id=metadata.topic_ids.get(partition.topic))
        self.commit(moved)
        for topic in sorted({partition.topic for partition in new}):
            self._source.say(logging.INFO, f"topic {topic}: starting at its end, as latest asks")

    def rewind_remade(self, metadata: Metadata) -> bool:
        """Go back to the start of each topic that has a new id, and say whether there was one."""
        moved = {
            partition: Offset(0, topic_id=topic_id)
            for partition, at in self._stored.items()
            if (topic_id := metadata.topic_ids.get(partition.topic))
            and at.topic_id not in (None, topic_id)
        }
        self.commit(moved)
        for topic in sorted({partition.topic for partition in moved}):
            self._source.gap(
                f"topic {topic} has a new id, so it was made again; reading it from its start"
            )
        return bool(moved)

    def settle(self, partitions: Iterable[Partition], metadata: Metadata) -> None:
        """Bring each position within what the broker holds."""
        moved, gaps = {}, []
        for partition in partitions:
            first, end = metadata.spans[partition]
            topic_id = metadata.topic_ids.get(partition.topic)
            if (at := self._stored.get(partition)) is None:
                moved[partition] = Offset(first, topic_id=topic_id)
            elif at.offset == _AT_THE_END:
                moved[partition] = Offset(end, topic_id=topic_id)
                if end > first:
                    gaps.append(
                        f"{partition}: its end was unknown at the first start, so latest skips to "
                        f"offset {end}, and may pass events that came since"
                    )
            elif at.offset < first:
                moved[partition] = Offset(first, topic_id=topic_id)
                gaps.append(
                    f"{partition}: offsets {at.offset} to {first - 1} were deleted before they "
                    "were read: lengthen the topic's retention"
                )
            elif at.offset > end:
                sign = f"it ends at {end}, before the stored offset {at.offset}"
                self.diverged(partition, sign, topic_id, first=first, unread=end)
        self.commit(moved)
        for message in gaps:
            self._source.gap(message)

    def diverged(
        self, partition: Partition, sign: str, topic_id: str | None, *, first: int, unread: int
    ) -> None:
        """The partition no longer holds what was read. From `unread` on, nothing has counted."""
        if topic_id and topic_id == self._stored[partition].topic_id:
            offset, cause = unread, f"it was cut back; going on from offset {unread}"
        else:
            offset, cause = first, "the topic was made again or cut back; reading it from its start"
        self.commit({partition: Offset(offset, topic_id=topic_id)})
        self._source.gap(f"{partition}: {sign}, so {cause}")

    def commit(
        self, moved: Mapping[Partition, Offset], decoded: Mapping[Partition, Decoded] = {}
    ) -> None:
        submissions = [
            Submission(
                decoded.get(partition) or Decoded(),
                str(partition),
                positions={f"{self._prefix}{partition.topic}:{partition.number}": position},
            )
            for partition, position in sorted(moved.items())
        ]
        if submissions:
            self._source.commit(self._engine, submissions)
        self._stored |= moved
