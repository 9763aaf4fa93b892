"""Feeds that the monitor pulls from, each in a thread of its own."""

import glob
from pathlib import Path

from streameval.config import Config
from streameval.config.settings import FileSource, KafkaSource
from streameval.errors import StreamevalError
from streameval.sources.files.follower import Follower
from streameval.sources.kafka.subscriber import Subscriber
from streameval.sources.source import Source

__all__ = ["Source", "build"]


def build(config: Config) -> list[Source]:
    """Refuses now whatever could never work. Nothing is read until a source is run."""
    sources: list[Source] = []
    patterns: dict[str | None, dict[str, FileSource]] = {}
    for index, each in enumerate(config.sources):
        if isinstance(each, FileSource):
            start = "" if each.path.is_absolute() else glob.escape(str(Path.cwd()))
            patterns.setdefault(each.model, {})[str(start / each.path)] = each
            continue
        try:
            _require_own_topics(each, config.sources[:index])
            sources.append(Subscriber(each))
        except StreamevalError as error:
            raise StreamevalError(f"sources[{index}]: {error}") from None
    # One follower for each model, so that a file that two patterns match counts once.
    sources += (Follower(own, model) for model, own in patterns.items())
    return sources


def _require_own_topics(source: KafkaSource, others: tuple[object, ...]) -> None:
    for other in others:
        if isinstance(other, KafkaSource) and set(other.brokers) & set(source.brokers):
            for topic in set(other.topics) & set(source.topics):
                raise StreamevalError(f"the topic {topic} is in an earlier source: give it once")
