"""The Kafka source. This module loads without the extra, so that it can say what to install."""

from contextlib import closing
from importlib.util import find_spec
from threading import Event

from streameval.config.settings import KafkaSource
from streameval.errors import StreamevalError
from streameval.monitor.engine import Engine
from streameval.sources.kafka.options import Options
from streameval.sources.puller import Puller


class Subscriber(Puller):
    unit = "offset"

    def __init__(self, settings: KafkaSource) -> None:
        if not find_spec("confluent_kafka"):
            raise StreamevalError("a Kafka source needs its client: pip install confluent-kafka")
        from streameval.sources.kafka.session import check

        title = f"{settings.brokers[0]}/{','.join(settings.topics)}"
        super().__init__("kafka", title, settings.model)
        self.settings, self.options = settings, Options(settings)
        check(self.options)

    def pull(self, engine: Engine, stop: Event) -> None:
        from streameval.sources.kafka.session import Session

        with closing(Session(self, self.settings, self.options, engine)) as session:
            session.run(stop)

    def say(self, level: int, message: str) -> None:
        super().say(level, self.options.redacted(message))
