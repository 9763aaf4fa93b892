"""One consumer, from joining its group until the monitor stops or something fails."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from threading import Event

from confluent_kafka import Consumer, KafkaException, TopicPartition

from streameval.config.settings import KafkaSource
from streameval.errors import StreamevalError
from streameval.monitor.engine import Engine
from streameval.sources.kafka.messages import Messages
from streameval.sources.kafka.offsets import Offsets
from streameval.sources.kafka.options import REFRESH_EVERY, Options
from streameval.sources.kafka.reader import Reader
from streameval.sources.kafka.survey import Partition, Survey, Surveyor
from streameval.sources.puller import Puller

_SURVEY_EVERY = 1.0
_PATIENCE = 60.0  # for a rebalance
_SHARED_AFTER = 4 * REFRESH_EVERY  # a new partition is nobody's until the group learns of it


def check(options: Options) -> None:
    """Only librdkafka knows its options. With no brokers named, it connects to none."""
    try:
        Consumer({**options.values, "logger": logging.Logger("unheard", logging.CRITICAL)}).close()
    except KafkaException as error:
        raise options.refusal(error.args[0].str()) from None
    except (TypeError, ValueError) as error:
        raise options.refusal(str(error)) from None


class Session:
    def __init__(
        self,
        source: Puller,
        settings: KafkaSource,
        options: Options,
        messages: Messages,
        engine: Engine,
    ) -> None:
        self._source, self._settings, self._options = source, settings, options
        self._messages, self._engine = messages, engine
        self._topics = list(dict.fromkeys(settings.topics))
        self._assigned: set[Partition] | None = None  # None until the group has settled
        self._unassigned_since = time.monotonic()
        self._lacking: dict[Partition, float] = {}  # since when each has not been ours
        self._told: dict[Partition, int] = {}
        self._complaint: str | None = None
        self._survey_due = 0.0
        values = options.values | {"bootstrap.servers": ",".join(settings.brokers)}
        with ExitStack() as opened:
            self._surveyor = Surveyor(values, self._topics)
            opened.callback(self._surveyor.close)
            # Surveys run beside the reading, so that a broker that hangs holds up no other.
            self._background = opened.enter_context(ThreadPoolExecutor(1, "kafka-survey"))
            self._consumer = Consumer({**values, "logger": self})
            opened.callback(self._consumer.close)
            self.close = opened.pop_all().close

    def log(self, level: int, template: str, *values: object) -> None:
        """librdkafka's logger."""
        self._source.say(max(level, logging.INFO), template % values)

    def run(self, stop: Event) -> None:
        """Returns early where a new consumer is needed."""
        try:
            if first := self._first_survey(stop):
                self._join(first)
                self._read(first.cluster, stop)
                self._tell_group()
        except KafkaException as error:
            raise StreamevalError(f"{error.args[0].str()}; joining the group again") from None

    def _first_survey(self, stop: Event) -> Survey | None:
        while not stop.is_set():
            if survey := self._outcome(self._background.submit(self._surveyor.survey)):
                return survey
            self._consumer.poll(_SURVEY_EVERY)  # logs why it cannot connect
        return None

    def _join(self, survey: Survey) -> None:
        self._offsets = Offsets(self._source, self._engine, survey.cluster)
        decode = partial(self._messages.decode, self._engine)
        self._reader = Reader(self._consumer, self._surveyor, self._offsets, decode)
        self._report(survey)
        self._offsets.rewind_remade(survey)
        if self._options.from_latest:
            self._offsets.skip_history(survey)
        self._unassigned_since = time.monotonic()
        self._consumer.subscribe(self._topics, on_assign=self._on_assign, on_revoke=self._on_revoke)

    def _read(self, cluster: str, stop: Event) -> None:
        pending: Future[Survey] | None = None
        while not stop.is_set():
            self._complaint = self._reader.read() or self._complaint
            if pending is None and time.monotonic() >= self._survey_due:
                self._survey_due = time.monotonic() + _SURVEY_EVERY
                pending = self._background.submit(self._surveyor.survey)
            elif pending and pending.done():
                survey, pending = self._outcome(pending), None
                if survey is None:
                    continue
                # librdkafka keeps what it knew of an old topic, and may never fetch the new one.
                if survey.cluster != cluster or self._offsets.rewind_remade(survey):
                    return
                if self._options.from_latest:
                    self._offsets.skip_history(survey)
                self._reader.review(survey)
                self._report(survey)
                self._tell_group()

    def _outcome(self, survey: Future[Survey]) -> Survey | None:
        try:
            return survey.result()
        except KafkaException as error:
            self._source.lag = None
            self._source.report(f"the brokers do not answer ({error.args[0].str()}); trying again")
            return None

    def _on_assign(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._assigned = {Partition(given.topic, given.partition) for given in partitions}
        self._told, self._lacking, self._complaint, self._survey_due = {}, {}, None, 0.0
        self._reader.assign(self._assigned)
        # Raised through a callback, the client's error comes out as no Exception at all.
        with suppress(KafkaException):
            self._consumer.assign([])  # or it fetches from the group's offsets

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self._assigned, self._unassigned_since = None, time.monotonic()
        self._reader.assign(())

    def _report(self, survey: Survey) -> None:
        """Bring the gauges up to date, and say what is wrong, if anything."""
        problems = survey.problems + self._reader.problems()
        if self._complaint:
            problems.append(self._complaint)
        if self._assigned is not None:
            self._complaint = None  # one that keeps us out of the group stands until we are in
            held_elsewhere = self._theirs(survey.partitions, self._assigned)
            self._source.lag = sum(
                max(0, end - self._offsets.offset(partition, first))
                for partition, (first, end) in survey.spans.items()
                if partition not in held_elsewhere
            )
        elif time.monotonic() - self._unassigned_since > _PATIENCE:
            problems.append("the group has given out no partitions")
        self._source.report(problems[0] if problems else None)

    def _theirs(self, partitions: set[Partition], assigned: set[Partition]) -> set[Partition]:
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
                f"another consumer in the group {self._settings.group} has some partitions, so "
                f"this monitor sees {len(assigned)} of {len(partitions)}: "
                "give each monitor a group of its own",
            )
        if held_elsewhere or not self._lacking:
            source.shared = bool(held_elsewhere)
        return held_elsewhere

    def _tell_group(self) -> None:
        """For lag tools alone, so a failure costs nothing."""
        offsets = {partition: self._offsets[partition].offset for partition in self._reader.reading}
        if offsets and offsets != self._told:
            told = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
            with suppress(KafkaException):
                self._consumer.commit(offsets=told, asynchronous=True)
                self._told = offsets
