"""What the brokers say of the topics: their ids, their partitions, and where each one ends."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

_TIMEOUT = 5.0


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"topic {self.topic}, partition {self.number}"


class Span(NamedTuple):
    first: int
    end: int


@dataclass(frozen=True)
class Survey:
    began: float  # on the monotonic clock
    cluster: str
    partitions: set[Partition]
    spans: dict[Partition, Span]  # of those whose leaders answered
    topic_ids: dict[str, str]  # where the brokers gave one
    missing: set[str]  # topics that do not exist
    problems: list[str]


class Surveyor:
    """Has a client of its own, as only an admin client is told a topic's id."""

    def __init__(self, options: Mapping[str, str], topics: Iterable[str]) -> None:
        self._topics = list(topics)
        # It would only repeat what the consumer logs.
        self._admin = AdminClient({**options}, logger=logging.Logger("unheard", logging.CRITICAL))

    def close(self) -> None:
        self._admin.__exit__(None, None, None)

    def survey(self) -> Survey:
        """Raises only if no broker answers. Whatever else fails is one of its problems."""
        began = time.monotonic()
        self._admin.poll(0)  # or its log lines pile up
        leaders: dict[Partition, int] = {}
        missing, problems = set(), []
        for topic in self._topics:
            cluster = self._admin.list_topics(topic, _TIMEOUT)
            found = cluster.topics[topic]
            leaders |= {
                Partition(topic, number): metadata.leader
                for number, metadata in found.partitions.items()
            }
            if found.error:
                problems.append(f"topic {topic}: {found.error.str()}")
                if found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    missing.add(topic)
        spans, failures = self._spans(leaders)
        problems += (f"{partition}: {failure}" for partition, failure in sorted(failures.items()))
        # The ids come last, so that a new topic's offsets never stand beside the old one's id.
        ids = self.topic_ids(self._topics) if cluster.controller_id in cluster.brokers else {}
        return Survey(began, cluster.cluster_id or "", set(leaders), spans, ids, missing, problems)

    def topic_ids(self, topics: Iterable[str]) -> dict[str, str]:
        """The controller is asked. Before Kafka 2.8 it answers with an id of zero."""
        asked = TopicCollection(list(topics))
        answers = self._admin.describe_topics(asked, request_timeout=_TIMEOUT)
        ids = {
            topic: answer.result().topic_id
            for topic, answer in answers.items()
            if not answer.exception()
        }
        return {
            topic: str(uuid)
            for topic, uuid in ids.items()
            if uuid.get_most_significant_bits() or uuid.get_least_significant_bits()
        }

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
        spans = {
            partition: Span(*both)
            for partition, both in offsets.items()
            if partition not in failures
        }
        return spans, failures
