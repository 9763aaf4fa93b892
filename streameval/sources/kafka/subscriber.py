"""The Kafka source. This module loads without the extra, so that it can say what to install."""

import re
from contextlib import closing
from importlib.util import find_spec
from threading import Event

from streameval.config.environment import Secrets, expanded, has_variable
from streameval.config.settings import KafkaSource
from streameval.errors import StreamevalError, shown
from streameval.monitor.engine import Engine
from streameval.sources.groups import SourceGroup
from streameval.sources.kafka.messages import Messages, Registry
from streameval.sources.source import ResumableSource

REFRESH_EVERY = 2  # seconds; the group learns of a new topic or partition no sooner

_DEFAULTS = {
    "client.id": "streameval",
    "session.timeout.ms": "10000",  # after a kill, the group waits this long for the dead member
    "fetch.queue.backoff.ms": "10",
    "fetch.wait.max.ms": "100",  # a fetch from a new offset queues behind a waiting one
    "allow.auto.create.topics": "false",  # or the admin client makes each topic it asks about
    "metadata.max.age.ms": "900000",  # or it is three refreshes, and a short outage empties it
}
_FIXED = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "enable.partition.eof": "true",
    "isolation.level": "read_committed",
    "group.protocol": "classic",
    "partition.assignment.strategy": "range",
}
_ONCE = "streameval sets it, so that each message counts once: remove it"
_REFUSED = dict.fromkeys([*_FIXED, "auto.commit.enable", "default.topic.config"], _ONCE) | {
    "bootstrap.servers": "use the key brokers",
    "metadata.broker.list": "use the key brokers",
    "group.id": "use the key group",
    "logger": "librdkafka's messages already go to the log: remove it",
}
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")


class Options:
    """librdkafka's: the user's, with secrets from the environment, and the monitor's own."""

    def __init__(self, source: KafkaSource) -> None:
        for topic in source.topics:
            if not _TOPIC.fullmatch(topic):
                raise StreamevalError(f"topics: {shown(topic)} is no topic: list each by its name")
        self.secrets = Secrets()
        self._from_environment = [
            key for key, value in source.options.items() if has_variable(value)
        ]
        given = {}
        for written, value in source.options.items():
            key = written.removeprefix("topic.")  # librdkafka takes a topic's options either way
            if key in _REFUSED and _FIXED.get(key) != value:
                raise StreamevalError(f"options.{written}: {_REFUSED[key]}")
            in_full = self.secrets.expanded(value, f"options.{written}", strip=False)
            given[key if key == "auto.offset.reset" else written] = in_full
        start = given.pop("auto.offset.reset", "earliest")
        if start not in ("earliest", "latest"):
            raise StreamevalError("options.auto.offset.reset: give earliest or latest")
        self.from_latest = start == "latest"
        # An offset that the broker lacks must come back as an error, or a gap would go unseen.
        imposed = {"group.id": expanded(source.group, "group"), "auto.offset.reset": "error"}
        imposed["topic.metadata.refresh.interval.ms"] = str(REFRESH_EVERY * 1000)
        self.values = _DEFAULTS | given | _FIXED | imposed

    def refusal(self, complaint: str) -> StreamevalError:
        """librdkafka may quote only a part of a value, which redaction would miss."""
        for key in self._from_environment:
            if key in complaint and not complaint.startswith("No such"):
                return StreamevalError(f"options.{key}: librdkafka refuses its variable's value")
        return StreamevalError(f"options: {self.secrets.redacted(' '.join(complaint.split()))}")


class Subscriber(ResumableSource):
    unit = "offset"

    def __init__(self, sources: SourceGroup[KafkaSource]) -> None:
        if not find_spec("confluent_kafka"):
            raise StreamevalError("a Kafka source needs its client: pip install confluent-kafka")
        from streameval.sources.kafka.consumer import check

        self.settings, self.options = settings, options = sources.first, Options(sources.first)
        title = f"{settings.brokers[0]}/{','.join(settings.topics)}"
        super().__init__("kafka", title, settings.model, options.secrets)
        check(options)
        registry = settings.schema_registry
        self._registry = Registry(registry, options.secrets) if registry else None
        self.messages = Messages(sources, self._registry)

    def pull(self, engine: Engine, stop: Event) -> None:
        from streameval.sources.kafka.consumer import Session

        if self._registry:
            self._registry.require_back()
        with closing(Session(self, engine)) as session:
            session.run(stop)
