"""The Kafka source. This module loads without the extra, so that it can say what to install."""

from contextlib import closing
from importlib.util import find_spec
from threading import Event

from streameval.config.settings import KafkaSource
from streameval.errors import StreamevalError
from streameval.monitor.engine import Engine
from streameval.sources.groups import SourceGroup
from streameval.sources.kafka.messages import Messages
from streameval.sources.kafka.options import Options
from streameval.sources.kafka.registry import Registry
from streameval.sources.puller import Puller


class Subscriber(Puller):
    unit = "offset"

    def __init__(self, sources: SourceGroup[KafkaSource]) -> None:
        if not find_spec("confluent_kafka"):
            raise StreamevalError("a Kafka source needs its client: pip install confluent-kafka")
        from streameval.sources.kafka.session import check

        self.settings, self.options = settings, options = sources.first, Options(sources.first)
        title = f"{settings.brokers[0]}/{','.join(settings.topics)}"
        super().__init__("kafka", title, settings.model, options.secrets)
        check(options)
        registry = settings.schema_registry
        self._registry = Registry(registry, options.secrets) if registry else None
        self._messages = Messages(sources, self._registry)

    def pull(self, engine: Engine, stop: Event) -> None:
        from streameval.sources.kafka.session import Session

        if self._registry:
            self._registry.require_back()
        with closing(Session(self, self.settings, self.options, self._messages, engine)) as session:
            session.run(stop)
