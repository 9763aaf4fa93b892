"""Reads the assigned partitions. One in doubt is set aside until a later survey finds it sound."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from msgspec.structs import replace

from streameval.events.validate import Decoded
from streameval.sources.kafka.messages import Message, Offset, checksum
from streameval.sources.kafka.offsets import Offsets
from streameval.sources.kafka.survey import Partition, Survey, Surveyor

_BATCH, _BATCH_WAIT = 10_000, 0.1
_STALLED_AFTER = 10  # surveys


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
    def __init__(
        self,
        consumer: Consumer,
        surveyor: Surveyor,
        offsets: Offsets,
        decode: Callable[[str, Sequence[Message]], Decoded],
    ) -> None:
        self._consumer, self._surveyor = consumer, surveyor
        self._offsets, self._decode = offsets, decode
        self.reading: set[Partition] = set()
        self._aside: dict[Partition, float] = {}  # since when
        self._at_end: set[Partition] = set()
        self._errors: dict[Partition, str] = {}  # librdkafka gives some only once
        self._silences: Counter[Partition] = Counter()  # surveys behind, since the last delivery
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

    def review(self, survey: Survey) -> None:
        """Set aside the partitions that are gone, and take up those that can be read."""
        self._firsts |= {partition: span.first for partition, span in survey.spans.items()}
        self._ids_given = bool(survey.topic_ids)
        for partition in self.reading - survey.partitions:
            self._set_aside(partition)
        # An earlier survey's ends may lie before what has been read since.
        ready = {partition for partition, since in self._aside.items() if since < survey.began}
        ready &= survey.spans.keys()
        self._offsets.settle(sorted(ready), survey)
        self._aside = {
            partition: since for partition, since in self._aside.items() if partition not in ready
        }
        self.reading |= ready
        self._fetch(ready)
        for partition in self.reading & survey.spans.keys():
            if self._offsets[partition].offset != survey.spans[partition].end:
                self._silences[partition] += 1

    def read(self) -> str | None:
        """Commit one batch. Returns the last error in it that names no topic, as the group's do."""
        deliveries, complaint = self._consume()
        if not deliveries:
            return complaint
        # librdkafka carries an offset over to a remade topic, so the id is asked after each fetch.
        topics = {partition.topic for partition in deliveries}
        ids = self._surveyor.topic_ids(topics) if self._ids_given else {}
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
                self._note(partition, delivery)
        self._offsets.commit(moved, decoded)
        self._fetch(again & self.reading)
        return complaint

    def _consume(self) -> tuple[dict[Partition, _Delivery], str | None]:
        batch: list[Any] = self._consumer.consume(_BATCH, _BATCH_WAIT)
        if len(batch) == _BATCH:
            self._silences.clear()  # a partition may only be waiting its turn
        deliveries: defaultdict[tuple[str, int], _Delivery] = defaultdict(_Delivery)
        complaint = None
        for message in batch:
            delivery, error = deliveries[message.topic(), message.partition()], message.error()
            if error is None:
                if not delivery.error:  # what follows an error may have left something out
                    delivery.messages.append((message.offset(), message.value()))
            elif error.fatal():
                raise KafkaException(error)
            elif message.topic() is None:
                complaint = error.str()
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
        return by_partition, complaint

    def _has_resumed(self, partition: Partition, delivery: _Delivery) -> bool:
        at = self._offsets[partition]
        return partition in self._at_end and at.crc is not None and delivery.reach > at.offset

    def _note(self, partition: Partition, delivery: _Delivery) -> None:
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
