"""One consumer, from joining its group until the monitor stops or something fails."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from threading import Event
from typing import TYPE_CHECKING, Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    TopicPartition,
)

from streameval.errors import StreamevalError
from streameval.events.table import Table
from streameval.events.validate import wanted
from streameval.monitor.engine import Engine
from streameval.monitor.intake import Submission
from streameval.sources.kafka.messages import Position, checksum, table
from streameval.sources.kafka.options import Options

if TYPE_CHECKING:
    from streameval.sources.kafka.subscriber import Subscriber

Partition = tuple[str, int]

_BATCH, _BATCH_WAIT = 10_000, 0.1
_SURVEY_EVERY = 1.0
_TIMEOUT = 5.0
_PATIENCE = 60.0  # for a rebalance
_RECREATED = "so the topic was made again or cut back; reading it from its start"


def check(options: Options) -> None:
    """Only librdkafka knows its options. With no brokers named, it connects to none."""
    try:
        Consumer({**options.values, "logger": logging.Logger("unheard", logging.CRITICAL)}).close()
    except KafkaException as error:
        raise options.refusal(error.args[0].str()) from None
    except (TypeError, ValueError) as error:
        raise options.refusal(str(error)) from None


class Session:
    def __init__(self, source: "Subscriber", engine: Engine) -> None:
        self._source, self._engine = source, engine
        self._positions = engine.positions(Position, source.prefix)
        self._cluster = ""
        self._assigned: list[Partition] | None = None  # None until the group has settled
        self._unassigned_since = time.monotonic()
        self._told: dict[Partition, int] = {}
        self._complaint: str | None = None  # since the last survey
        self._lacking = 0  # surveys in a row at which some partition was not ours
        own = {"bootstrap.servers": ",".join(source.settings.brokers), "logger": self}
        self._consumer = Consumer({**source.options.values, **own})

    def log(self, level: int, template: str, *values: object) -> None:
        """librdkafka's logger."""
        self._source.say(max(level, logging.INFO), template % values)

    def close(self) -> None:
        with suppress(KafkaException):
            self._tell_group()
        self._consumer.close()

    def run(self, stop: Event) -> None:
        try:
            topics = list(dict.fromkeys(self._source.settings.topics))
            self._consumer.subscribe(topics, on_assign=self._on_assign, on_revoke=self._on_revoke)
            surveyed = 0.0
            while not stop.is_set():
                self._take(self._consumer.consume(_BATCH, _BATCH_WAIT))
                if time.monotonic() - surveyed > _SURVEY_EVERY and not stop.is_set():
                    self._source.report(self._survey())
                    surveyed = time.monotonic()
        except KafkaException as error:
            raise StreamevalError(f"{error.args[0].str()}; joining the group again") from None

    def _on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._cluster = self._consumer.cluster_id(timeout=_TIMEOUT) or ""
        self._assigned = [(each.topic, each.partition) for each in partitions]
        self._told, self._lacking = {}, 0
        self._seek()

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self._assigned, self._unassigned_since = None, time.monotonic()

    def _seek(self) -> None:
        """Go on from the stored offsets, never from the group's: only ours match the counts."""
        if not (assigned := self._assigned):
            return
        firsts, ends = self._offsets(OFFSET_BEGINNING), self._offsets(OFFSET_END)
        known = {key.rpartition(":")[0] for key in self._positions}
        moved, gaps = {}, {}
        for each in assigned:
            first, end, at = firsts[each], ends[each], self._position(each)
            if at is None:
                # A partition that was added to a known topic has nothing old in it.
                is_new_topic = self._key(each).rpartition(":")[0] not in known
                skip = self._source.options.from_latest and is_new_topic
                moved[each] = Position(end if skip else first)
            elif at.offset < first:
                moved[each] = Position(first)
                gaps[each] = (
                    f"offsets {at.offset} to {first - 1} were deleted before they were read: "
                    "lengthen the topic's retention"
                )
            elif at.offset > end:
                moved[each] = Position(first)
                gaps[each] = f"it ends at {end}, before the stored offset {at.offset}, {_RECREATED}"
        self._commit(moved, {})
        for each, message in gaps.items():
            self._source.gap(f"{_title(each)}: {message}")
        starts = []
        for each in assigned:
            at = self._positions[self._key(each)]
            # The last message is fetched again, to see that the topic is still the same one.
            again = at.crc is not None and at.offset > firsts[each]
            starts.append(TopicPartition(*each, at.offset - again))
        self._consumer.assign(starts)

    def _take(self, messages: list[Any]) -> None:
        values: defaultdict[Partition, list[tuple[int, bytes | None]]] = defaultdict(list)
        ends: dict[Partition, int] = {}
        astray = False
        for message in messages:
            each = message.topic(), message.partition()
            if (error := message.error()) is None:
                values[each].append((message.offset(), message.value()))
            elif error.code() == KafkaError._PARTITION_EOF:
                ends[each] = message.offset()
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                astray = True
            elif error.fatal():
                raise KafkaException(error)
            else:
                self._complaint = error.str()
        moved, tables, recreated = {}, {}, []
        for each in values.keys() | ends.keys():
            if (at := self._position(each)) is None:
                continue
            last = [value for offset, value in values[each] if offset == at.offset - 1]
            if last and at.crc not in (None, checksum(last[0])):
                recreated.append(each)
                continue
            if new := [message for message in values[each] if message[0] >= at.offset]:
                tables[each] = table(new, wanted(self._engine.config))
                moved[each] = at = Position(new[-1][0] + 1, checksum(new[-1][1]))
            if ends.get(each, 0) > at.offset:  # past the markers that end transactions
                moved[each] = Position(ends[each], at.crc)
        if recreated:
            firsts = self._offsets(OFFSET_BEGINNING, recreated)
            moved |= {each: Position(firsts[each]) for each in recreated}
        self._commit(moved, tables)
        for each in recreated:
            self._source.gap(f"{_title(each)}: the last message read has changed, {_RECREATED}")
        if astray or recreated:
            self._seek()

    def _survey(self) -> str | None:
        """Bring the gauges and the group up to date, and say what is wrong, if anything."""
        source, complaint, self._complaint = self._source, self._complaint, None
        partitions: set[Partition] = set()
        try:
            for topic in source.settings.topics:
                found = self._consumer.list_topics(topic, _TIMEOUT).topics[topic]
                if found.error:
                    complaint = f"topic {topic}: {found.error.str()}"
                partitions |= {(topic, number) for number in found.partitions}
            ends = self._offsets(OFFSET_END)
            self._tell_group()
        except KafkaException as error:
            source.lag = None
            return f"the brokers do not answer ({error.args[0].str()}); trying again"
        if self._assigned is None:
            late = time.monotonic() - self._unassigned_since > _PATIENCE
            return complaint or ("the group has given out no partitions" if late else None)
        source.lag = sum(max(0, end - self._offset(each)) for each, end in ends.items())
        # A partition that has just been added is nobody's for a moment.
        self._lacking = self._lacking + 1 if partitions - set(self._assigned) else 0
        if self._lacking == 2:
            source.say(
                logging.ERROR,
                f"another consumer in the group {source.settings.group} has some partitions, so "
                f"this monitor sees {len(self._assigned)} of {len(partitions)}: "
                "give each monitor a group of its own",
            )
        if self._lacking != 1:
            source.shared = self._lacking > 1
        return complaint

    def _tell_group(self) -> None:
        """For lag tools alone, so a failure costs nothing."""
        offsets = {each: self._offset(each) for each in self._assigned or ()}
        if offsets and offsets != self._told:
            told = [TopicPartition(*each, offset) for each, offset in offsets.items()]
            self._consumer.commit(offsets=told, asynchronous=True)
            self._told = offsets

    def _offsets(self, which: int, of: Iterable[Partition] = ()) -> dict[Partition, int]:
        """One request for each broker, where asking for watermarks takes one for each partition."""
        asked = [TopicPartition(*each, which) for each in of or self._assigned or ()]
        answers = self._consumer.offsets_for_times(asked, _TIMEOUT) if asked else []
        for each in answers:
            if each.error:
                raise KafkaException(each.error)
        return {(each.topic, each.partition): each.offset for each in answers}

    def _commit(self, moved: Mapping[Partition, Position], tables: dict[Partition, Table]) -> None:
        submissions = [
            Submission(
                self._engine.decode([tables[each]] if each in tables else [], self._source.model),
                _title(each),
                positions={self._key(each): position},
            )
            for each, position in sorted(moved.items())
        ]
        if submissions:
            self._source.commit(self._engine, submissions)
        self._positions |= {self._key(each): position for each, position in moved.items()}

    def _key(self, partition: Partition) -> str:
        return f"{self._source.prefix}{self._cluster}:{partition[0]}:{partition[1]}"

    def _position(self, partition: Partition) -> Position | None:
        return self._positions.get(self._key(partition))

    def _offset(self, partition: Partition) -> int:
        return (self._position(partition) or Position(0)).offset


def _title(partition: Partition) -> str:
    return f"topic {partition[0]}, partition {partition[1]}"
