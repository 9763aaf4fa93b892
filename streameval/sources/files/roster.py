"""The logs of one source: their positions, committed or not, and which of them are open."""

import os
from collections.abc import Callable, Iterator
from uuid import uuid4

from msgspec.structs import replace

from streameval.errors import StreamevalError
from streameval.events.validate import Decoded
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.sources.files.log import Log
from streameval.sources.files.position import Position
from streameval.sources.puller import Puller

OPEN_FILES = 64  # the latest to change stay open, so they can be finished even if deleted


class Roster:
    def __init__(self, source: Puller, engine: Engine) -> None:
        self._source, self._engine = source, engine
        stored = engine.positions(Position, source.prefix)
        self._logs = {key: Log(key, position) for key, position in stored.items()}
        self._open: dict[Log, None] = {}
        self._unsaved: dict[str, Position | None] = {}

    def __iter__(self) -> Iterator[Log]:
        return iter(list(self._logs.values()))

    def __contains__(self, log: Log) -> bool:
        return log.key in self._logs

    def live(self) -> list[Log]:
        return [log for log in self if log.position.lost is None]

    def lost(self) -> list[Log]:
        return [log for log in self if log.position.lost is not None]

    def add(self, position: Position) -> Log:
        log = Log(self._source.prefix + uuid4().hex, position)
        self.move(log, position)
        return log

    def move(self, log: Log, position: Position | None) -> None:
        if position is None:
            del self._logs[log.key]
            self._unsaved[log.key] = None
        else:
            self._logs[log.key], log.position = log, position
            paths = {"path": _storable(position.path), "former": _storable(position.former)}
            self._unsaved[log.key] = replace(position, **paths)

    def opened(self, log: Log) -> int:
        self._open.pop(log, None)
        self._open[log] = None
        if len(self._open) > OPEN_FILES:
            oldest = next(iter(self._open))
            oldest.close()
            del self._open[oldest]
        return log.open()

    def commit(self, decode: Callable[[], Decoded] = Decoded, name: str = "") -> None:
        if not self._unsaved:
            return
        try:
            submission = Submission(decode(), name, positions=self._unsaved)
            self._source.commit(self._engine, [submission])
        except OSError as error:  # not one file's error: the positions are now ahead of the store
            raise StreamevalError(f"cannot commit: {error}") from None
        self._unsaved = {}


def _storable(path: str) -> str:
    """JSON cannot hold every file name, and the inode will find the file again."""
    return os.fsencode(path).decode(errors="replace")
