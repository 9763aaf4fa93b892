"""One consumer, from joining its group until the monitor stops or something fails."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from msgspec.structs import replace

from streameval.errors import StreamevalError
from streameval.events.validate import Decoded
from streameval.monitor.engine import Engine
from streameval.sources.kafka.messages import Message
from streameval.sources.kafka.offsets import (
    Metadata,
    MetadataClient,
    Offset,
    Offsets,
    Partition,
    checksum,
)
from streameval.sources.kafka.subscriber import REFRESH_EVERY, Options, Subscriber

_BATCH, _BATCH_WAIT = 10_000, 0.1
_STALLED_AFTER = 10  # refreshes of the metadata

_METADATA_EVERY = 1.0
_REBALANCE_TIMEOUT = 60.0
_SHARED_AFTER = 4 * REFRESH_EVERY  # a new partition is nobody's until the group learns of it


@dataclass
class _Delivery:
    """What one batch holds of one partition."""

    messages: list[Message] = field(default_factory=list)
    end: int = 0  # the offset at which it reached its end, if it did
    first_end: int | None = None
    error: KafkaError | None = None

    @property
    def reach(self) -> int:
        """Past the last message, and past any markers that end transactions."""
        return max(self.end, self.messages[-1][0] + 1 if self.messages else 0)

    def cut_at_first_end(self) -> bool:
        """Says whether anything came after it."""
        if self.first_end is None or self.reach <= self.first_end:
            return False
        self.end = self.first_end
        self.messages = [message for message in self.messages if message[0] < self.end]
        return True


class Reader:
    """Reads the assigned partitions. One in doubt is set aside until metadata shows it sound."""

    def __init__(
        self,
        consumer: Consumer,
        metadata_client: MetadataClient,
        offsets: Offsets,
        decode: Callable[[str, Sequence[Message]], Decoded],
    ) -> None:
        self._consumer, self._metadata_client = consumer, metadata_client
        self._offsets, self._decode = offsets, decode
        self.reading: set[Partition] = set()
        self._aside: dict[Partition, float] = {}  # since when
        self._at_end: set[Partition] = set()
        self._errors: dict[Partition, str] = {}  # librdkafka gives some only once
        self._silences: Counter[Partition] = Counter()  # refreshes behind, since the last delivery
        self._firsts: dict[Partition, int] = {}
        self._ids_given = False

    def assign(self, partitions: Iterable[Partition]) -> None:
        self.reading, self._aside = set(), dict.fromkeys(partitions, time.monotonic())

    def problems(self) -> list[str]:
        stalled = (
            partition for partition, count in self._silences.items() if count >= _STALLED_AFTER
        )
        found = dict.fromkeys(stalled, "it has unread messages, but the brokers deliver none")
        found |= self._errors
        assigned = self.reading | self._aside.keys()
        return [f"{partition}: {found[partition]}" for partition in sorted(found.keys() & assigned)]

    def review(self, metadata: Metadata) -> None:
        """Set aside the partitions that are gone, and take up those that can be read."""
        self._firsts |= {partition: span.first for partition, span in metadata.spans.items()}
        self._ids_given = bool(metadata.topic_ids)
        for partition in self.reading - metadata.partitions:
            self._set_aside(partition)
        # The ends in earlier metadata may lie before what has been read since.
        ready = {partition for partition, since in self._aside.items() if since < metadata.began}
        ready &= metadata.spans.keys()
        self._offsets.settle(sorted(ready), metadata)
        for partition in ready:
            del self._aside[partition]
        self.reading |= ready
        self._fetch(ready)
        for partition in self.reading & metadata.spans.keys():
            if self._offsets[partition].offset != metadata.spans[partition].end:
                self._silences[partition] += 1

    def read(self) -> str | None:
        """Commit one batch. Returns the last error in it that names no topic, as the group's do."""
        deliveries, group_error = self._consume()
        if not deliveries:
            return group_error
        # librdkafka carries an offset over to a remade topic, so the id is asked after each fetch.
        topics = {partition.topic for partition in deliveries}
        ids = self._metadata_client.topic_ids(topics) if self._ids_given else {}
        self._ids_given = bool(ids)  # a controller that hangs must not hold up every batch
        moved, decoded, again = {}, {}, set()
        for partition, delivery in deliveries.items():
            at, topic_id = self._offsets[partition], ids.get(partition.topic)
            # With no id to go by, the topic may have been made again while nothing came.
            doubtful = not (topic_id and topic_id == at.topic_id)
            if doubtful and delivery.cut_at_first_end():
                again.add(partition)
            if topic_id and at.topic_id not in (None, topic_id):
                self._set_aside(partition)
            elif doubtful and self._has_resumed(partition, delivery):
                again.add(partition)
            elif _last_changed(at, delivery):
                sign, first = "the last message read has changed", self._firsts[partition]
                self._offsets.diverged(partition, sign, topic_id, first=first, unread=at.offset - 1)
                self._set_aside(partition)
            else:
                if new := [message for message in delivery.messages if message[0] >= at.offset]:
                    decoded[partition] = self._decode(partition.topic, new)
                    at = replace(at, crc=checksum(new[-1][1]))
                if delivery.reach >= at.offset:
                    at = Offset(delivery.reach, at.crc, topic_id or at.topic_id)
                if at != self._offsets[partition]:
                    moved[partition] = at
                self._track_health(partition, delivery)
        self._offsets.commit(moved, decoded)
        self._fetch(again & self.reading)
        return group_error

    def _consume(self) -> tuple[dict[Partition, _Delivery], str | None]:
        batch: list[Any] = self._consumer.consume(_BATCH, _BATCH_WAIT)
        if len(batch) == _BATCH:
            self._silences.clear()  # a partition may only be waiting its turn
        deliveries: defaultdict[tuple[str, int], _Delivery] = defaultdict(_Delivery)
        group_error = None
        for message in batch:
            delivery, error = deliveries[message.topic(), message.partition()], message.error()
            if error is None:
                if not delivery.error:  # what follows an error may have left something out
                    delivery.messages.append((message.offset(), message.value()))
            elif error.fatal():
                raise KafkaException(error)
            elif message.topic() is None:
                group_error = error.str()
            elif delivery.error:
                continue
            elif error.code() == KafkaError._PARTITION_EOF:
                delivery.end = message.offset()
                if delivery.first_end is None:
                    delivery.first_end = delivery.end
            else:
                delivery.error = error
        by_partition = {
            Partition(*key): delivery for key, delivery in deliveries.items() if key in self.reading
        }
        return by_partition, group_error

    def _has_resumed(self, partition: Partition, delivery: _Delivery) -> bool:
        at = self._offsets[partition]
        return partition in self._at_end and at.crc is not None and delivery.reach > at.offset

    def _track_health(self, partition: Partition, delivery: _Delivery) -> None:
        if delivery.error:
            self._set_aside(partition)
            if delivery.error.code() != KafkaError._AUTO_OFFSET_RESET:  # that becomes a gap
                self._errors[partition] = delivery.error.str()
            return
        self._errors.pop(partition, None)
        self._silences.pop(partition, None)
        if delivery.end:
            self._at_end.add(partition)

    def _set_aside(self, partition: Partition) -> None:
        self.reading.remove(partition)
        self._aside[partition] = time.monotonic()

    def _fetch(self, partitions: set[Partition]) -> None:
        """From the stored offsets. Each then delivers a message, or at least its end."""
        try:
            for partition in partitions:
                self._consumer.seek(self._start(partition))
        except KafkaException:
            # Only what is being fetched can seek. Assigning drops what the others have fetched.
            partitions = self.reading
            self._consumer.assign([self._start(partition) for partition in partitions])
        self._at_end -= partitions

    def _start(self, partition: Partition) -> TopicPartition:
        at = self._offsets[partition]
        # The last message is fetched again, to see that it is still the same one.
        again = at.crc is not None and at.offset > self._firsts[partition]
        return TopicPartition(*partition, at.offset - 1 if again else at.offset)


def _last_changed(at: Offset, delivery: _Delivery) -> bool:
    if at.crc is None or not delivery.messages:
        return False
    offset, value = delivery.messages[0]
    return offset == at.offset - 1 and checksum(value) != at.crc


def check(options: Options) -> None:
    """Only librdkafka knows its options. With no brokers named, it connects to none."""
    try:
        Consumer({**options.values, "logger": logging.Logger("unheard", logging.CRITICAL)}).close()
    except KafkaException as error:
        raise options.refusal(error.args[0].str()) from None
    except (TypeError, ValueError) as error:
        raise options.refusal(str(error)) from None


class Session:
    def __init__(self, source: Subscriber, engine: Engine) -> None:
        self._source, self._engine = source, engine
        settings, options = source.settings, source.options
        self._topics = list(dict.fromkeys(settings.topics))
        self._assigned: set[Partition] | None = None  # None until the group has settled
        self._unassigned_since = time.monotonic()
        self._lacking: dict[Partition, float] = {}  # since when each has not been ours
        self._committed: dict[Partition, int] = {}
        self._group_error: str | None = None
        self._metadata_due = 0.0
        values = options.values | {"bootstrap.servers": ",".join(settings.brokers)}
        with ExitStack() as opened:
            self._metadata_client = MetadataClient(values, self._topics)
            opened.callback(self._metadata_client.close)
            # Metadata is fetched beside the reading, so that a broker that hangs holds up no other.
            self._background = opened.enter_context(ThreadPoolExecutor(1, "kafka-metadata"))
            self._consumer = Consumer({**values, "logger": self})
            opened.callback(self._consumer.close)
            self.close = opened.pop_all().close

    def log(self, level: int, template: str, *values: object) -> None:
        """librdkafka's logger."""
        self._source.say(max(level, logging.INFO), template % values)

    def run(self, stop: Event) -> None:
        """Returns early where a new consumer is needed."""
        try:
            if first := self._first_metadata(stop):
                self._join(first)
                self._read(first.cluster, stop)
                self._commit_to_group()
        except KafkaException as error:
            raise StreamevalError(f"{error.args[0].str()}; joining the group again") from None

    def _first_metadata(self, stop: Event) -> Metadata | None:
        while not stop.is_set():
            if metadata := self._outcome(self._background.submit(self._metadata_client.fetch)):
                return metadata
            self._consumer.poll(_METADATA_EVERY)  # logs why it cannot connect
        return None

    def _join(self, metadata: Metadata) -> None:
        self._offsets = Offsets(self._source, self._engine, metadata.cluster)
        decode = partial(self._source.messages.decode, self._engine)
        self._reader = Reader(self._consumer, self._metadata_client, self._offsets, decode)
        self._report(metadata)
        self._offsets.rewind_remade(metadata)
        if self._source.options.from_latest:
            self._offsets.skip_history(metadata)
        self._unassigned_since = time.monotonic()
        self._consumer.subscribe(self._topics, on_assign=self._on_assign, on_revoke=self._on_revoke)

    def _read(self, cluster: str, stop: Event) -> None:
        pending: Future[Metadata] | None = None
        while not stop.is_set():
            self._group_error = self._reader.read() or self._group_error
            if pending is None and time.monotonic() >= self._metadata_due:
                self._metadata_due = time.monotonic() + _METADATA_EVERY
                pending = self._background.submit(self._metadata_client.fetch)
            elif pending and pending.done():
                metadata, pending = self._outcome(pending), None
                if metadata is None:
                    continue
                # librdkafka keeps what it knew of an old topic, and may never fetch the new one.
                if metadata.cluster != cluster or self._offsets.rewind_remade(metadata):
                    return
                if self._source.options.from_latest:
                    self._offsets.skip_history(metadata)
                self._reader.review(metadata)
                self._report(metadata)
                self._commit_to_group()

    def _outcome(self, metadata: Future[Metadata]) -> Metadata | None:
        try:
            return metadata.result()
        except KafkaException as error:
            self._source.lag = None
            self._source.report(f"the brokers do not answer ({error.args[0].str()}); trying again")
            return None

    def _on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._assigned = {Partition(given.topic, given.partition) for given in partitions}
        self._committed, self._lacking, self._group_error, self._metadata_due = {}, {}, None, 0.0
        self._reader.assign(self._assigned)
        # Raised through a callback, the client's error comes out as no Exception at all.
        with suppress(KafkaException):
            self._consumer.assign([])  # or it fetches from the group's offsets

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self._assigned, self._unassigned_since = None, time.monotonic()
        self._reader.assign(())

    def _report(self, metadata: Metadata) -> None:
        """Bring the gauges up to date, and say what is wrong, if anything."""
        problems = metadata.problems + self._reader.problems()
        if self._group_error:
            problems.append(self._group_error)
        if self._assigned is not None:
            self._group_error = None  # one that keeps us out of the group stands until we are in
            held_elsewhere = self._held_elsewhere(metadata.partitions, self._assigned)
            self._source.lag = sum(
                max(0, end - self._offsets.offset(partition, first))
                for partition, (first, end) in metadata.spans.items()
                if partition not in held_elsewhere
            )
        elif time.monotonic() - self._unassigned_since > _REBALANCE_TIMEOUT:
            problems.append("the group has given out no partitions")
        self._source.report(problems[0] if problems else None)

    def _held_elsewhere(
        self, partitions: set[Partition], assigned: set[Partition]
    ) -> set[Partition]:
        """The partitions that another consumer must have. The first sight of one is logged."""
        source, now = self._source, time.monotonic()
        self._lacking = {
            partition: self._lacking.get(partition, now) for partition in partitions - assigned
        }
        held_elsewhere = {
            partition for partition, since in self._lacking.items() if now - since > _SHARED_AFTER
        }
        if held_elsewhere and not source.shared:
            source.say(
                logging.ERROR,
                f"another consumer in the group {source.settings.group} has some partitions, so "
                f"this monitor sees {len(assigned)} of {len(partitions)}: "
                "give each monitor a group of its own",
            )
        if held_elsewhere or not self._lacking:
            source.shared = bool(held_elsewhere)
        return held_elsewhere

    def _commit_to_group(self) -> None:
        """Tell the group the offsets. That is for lag tools alone, so a failure costs nothing."""
        offsets = {partition: self._offsets[partition].offset for partition in self._reader.reading}
        if offsets and offsets != self._committed:
            commits = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
            with suppress(KafkaException):
                self._consumer.commit(offsets=commits, asynchronous=True)
                self._committed = offsets
