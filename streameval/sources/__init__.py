"""Feeds that the monitor pulls from, each in a thread of its own."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from streameval.config import Config
from streameval.config.settings import FileSource, KafkaSource, SourceSettings, SqlSource
from streameval.errors import StreamevalError
from streameval.sources.groups import SourceGroup
from streameval.sources.kafka.subscriber import Subscriber
from streameval.sources.source import Source
from streameval.sources.sql.poller import Poller, identity

__all__ = ["Source", "build"]

S = TypeVar("S", bound=SourceSettings)


def build(config: Config) -> list[Source]:
    """Refuses now whatever could never work. Nothing is read until a source is run."""
    sources: list[Source] = []
    patterns: dict[str | None, dict[str, SourceGroup[FileSource]]] = {}
    for index, source in enumerate(config.sources):
        earlier = config.sources[:index]
        try:
            if _is_shared(source, earlier):
                continue
            if isinstance(source, FileSource):
                start = "" if source.path.is_absolute() else glob.escape(str(Path.cwd()))
                groups = patterns.setdefault(source.model, {})
                other = groups.get(str(start / source.path))
                if other and (source.where or replace(other.first, path=source.path) != source):
                    raise StreamevalError(
                        "an earlier source has this path: give both the same settings"
                    )
                groups[str(start / source.path)] = SourceGroup(_alike(source, config.sources))
            elif isinstance(source, KafkaSource):
                _require_own_topics(source, earlier)
                sources.append(Subscriber(SourceGroup(_alike(source, config.sources))))
            else:
                _require_own_query(source, earlier)
                sources.append(Poller(SourceGroup(_alike(source, config.sources))))
        except StreamevalError as error:
            raise StreamevalError(f"sources[{index}]: {error}") from None
    # One follower for each model, so that a file that two patterns match counts once.
    for model, groups in patterns.items():
        from streameval.sources.files.follower import Follower  # brings in polars

        sources.append(Follower(groups, model))
    return sources


def _alike(source: S, others: Sequence[SourceSettings]) -> list[S]:
    """Those that differ only in `fields` and `where` are read together."""
    bare = replace(source, fields={}, where={})
    same_kind = (other for other in others if isinstance(other, type(source)))
    return [other for other in same_kind if replace(other, fields={}, where={}) == bare]


def _is_shared(source: SourceSettings, earlier: Sequence[SourceSettings]) -> bool:
    alike = _alike(source, earlier)
    if not all(other.where for other in alike):
        raise StreamevalError("an earlier source takes all these rows: give that one a `where`")
    return bool(alike)


def _require_own_topics(source: KafkaSource, others: Sequence[SourceSettings]) -> None:
    for other in others:
        if isinstance(other, KafkaSource) and set(other.brokers) & set(source.brokers):
            is_apart = other.model != source.model and other.group != source.group
            for topic in set(other.topics) & set(source.topics):
                if not (is_apart and source.where and other.where):
                    raise StreamevalError(
                        f"the topic {topic} is in an earlier source: give it once, or give each a "
                        "`where` and either the same settings or its own model and group"
                    )


def _require_own_query(source: SqlSource, others: Sequence[SourceSettings]) -> None:
    for other in (other for other in others if isinstance(other, SqlSource)):
        if (other.model, identity(other)) == (source.model, identity(source)):
            raise StreamevalError(
                "its position is kept under its query, which an earlier source has too: tell them "
                "apart by a comment in the query"
            )
