"""Follows every file that some patterns match.

A log is known by its inode for as long as that still holds the bytes that were read. Once it does
not, the log is lost, and a file with a related name and those same bytes may take its place.
"""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from threading import Event
from uuid import uuid4

from msgspec.structs import replace

from streameval.errors import printable
from streameval.events.table import Table
from streameval.monitor.engine import Engine
from streameval.monitor.intake import Submission
from streameval.sources.files import finding
from streameval.sources.files.finding import Namesakes, Sightings
from streameval.sources.files.log import Log, Unreadable
from streameval.sources.files.position import Position
from streameval.sources.puller import Puller

_POLL = 0.2
_IDLE_SHARE = 0.05  # of one core, however many files there are to look at
_OPEN_FILES = 64  # the latest to change stay open, so they can be finished even if deleted
_MINUTE = 60 * 10**6
_COPY_WAIT = _MINUTE  # for the truncation that follows a copy
_LINGER = 5 * _MINUTE  # for a writer that has yet to notice a rename
_REMEMBER = 24 * 60 * _MINUTE  # for a volume that comes back


class Follower(Puller):
    unit = "line"

    def __init__(self, patterns: Sequence[str], model: str | None) -> None:
        super().__init__("file", ",".join(patterns), model)
        self.patterns = patterns

    def pull(self, engine: Engine, stop: Event) -> None:
        with closing(Watch(self, engine, stop)) as watch:
            while not stop.is_set():
                began = time.thread_time()
                busy = watch.scan()
                stop.wait(_POLL if busy else max(_POLL, (time.thread_time() - began) / _IDLE_SHARE))


class Watch:
    """The logs of a follower, from their committed positions until the first failure."""

    def __init__(self, source: Follower, engine: Engine, stop: Event) -> None:
        self._source, self._engine, self._stop = source, engine, stop
        stored = engine.positions(Position, source.prefix)
        self._logs = {key: Log(key, position) for key, position in stored.items()}
        self._open: dict[Log, None] = {}
        self._unsaved: dict[str, Position | None] = {}
        self._now = engine.now()
        self._inside = cache(finding.inside)
        for log in self._live():
            if log.position.pattern not in source.patterns:
                self._lose(log)

    def close(self) -> None:
        for log in self._logs.values():
            log.close()

    def scan(self) -> bool:
        """Read whatever is new. Says whether any file had changed."""
        self._now = self._engine.now()
        self._inside.cache_clear()
        found = finding.matching(self._source.patterns)
        missed = [log for log in self._live() if not self._track(log, found)]
        newcomers = self._admit(found, missed)
        due = sorted((log for log in self._live() if log.due), key=lambda log: log.modified)
        namesakes = Namesakes(
            self._logs.values() if missed or any(log.is_new for log in due) else ()
        )
        self._source.lag = sum(log.unread for log in self._live())
        for log in due:
            with self._guarded(log):
                if not (log.is_new and self._is_awaited_copy(log, namesakes)):
                    self._read(log)
        self._commit()
        for log in missed:
            # Nothing shows what a log held at its end, unless it had been rotated already.
            replaced = log.position.path in newcomers and not namesakes.is_rotated(log.path.name)
            if log.key in self._logs and (log.unread or replaced):
                self._source.gap(
                    f"{log.path} was truncated, removed or compressed, and whatever followed line "
                    f"{log.position.line - 1} is lost: rotate by renaming, and delay compression"
                )
        problems = [*map(finding.obstacle, self._source.patterns)]
        problems += (log.problem for log in self._live())
        self._source.lag = sum(log.unread for log in self._live())
        self._source.report(next(filter(None, problems), None))
        return bool(due)

    def _live(self) -> list[Log]:
        return [log for log in self._logs.values() if log.position.lost is None]

    def _track(self, log: Log, found: Sightings) -> bool:
        """Find out where a log is now. False if it has gone before it could be finished."""
        at, size = log.position, log.size
        seen = found.get(at.identity) or self._inside(log.path.parent, at.pattern).get(at.identity)
        if seen and (seen.pattern, seen.path) != (at.pattern, at.path):
            self._move(log, replace(at, pattern=seen.pattern, path=seen.path))
        if seen is None and log.fd is None:
            self._lose(log)
            return False
        with self._guarded(log):
            status = seen.status if seen else os.fstat(self._opened(log))
            log.note(status, self._now)
            if log.due and not at.is_in(self._opened(log)):
                log.size = size
                self._lose(log)
                return False
            deleted, quiet = not status.st_nlink, self._now - log.changed > _LINGER
            if at.identity not in found and (deleted or quiet):
                self._read(log, final=not deleted)
                if not self._stop.is_set():
                    self._lose(log)
                    return not log.unread
        return True

    def _admit(self, found: Sightings, missed: list[Log]) -> set[str]:
        """Start a log for each file that has none, and give the paths of those."""
        taken = {log.position.identity for log in self._live()}
        new = {
            key: seen for key, seen in (finding.copies(missed) | found).items() if key not in taken
        }
        previous = {log.position.identity: log.position for log in missed}
        for log in [each for each in self._logs.values() if each.position.lost is not None]:
            at = log.position
            if (seen := new.get(at.identity)) and log not in missed and seen.holds(at):
                self._move(log, replace(at, pattern=seen.pattern, path=seen.path, lost=None))
                log.note(new.pop(at.identity).status, self._now)
            elif self._now - (at.lost or 0) > _REMEMBER:
                self._move(log, None)
        for key, seen in new.items():
            at = Position(pattern=seen.pattern, path=seen.path, identity=key)
            if (before := previous.get(key)) and before.path == seen.path:
                at = replace(at, delimiter=before.delimiter, columns=before.columns)
            log = Log(self._source.prefix + uuid4().hex, at)
            log.note(seen.status, self._now)
            self._move(log, at)
        return {seen.path for seen in new.values()}

    def _is_awaited_copy(self, log: Log, namesakes: Namesakes) -> bool:
        """A copy of a lost log takes its position. One of a live log waits for it to be lost."""
        fd, name, own = self._opened(log), log.path.name, log.position
        log.note(os.fstat(fd), self._now)
        if not log.size:
            return False
        awaited = False
        for other in namesakes.of(name):
            at = other.position
            if at.identity == own.identity or other.key not in self._logs:
                continue
            if at.lost is None:
                awaited |= len(name) > len(other.path.name) and other.starts_with(fd, log.size)
            elif finding.is_copy(name, fd, log.size, other):
                place = {"pattern": own.pattern, "path": own.path, "identity": own.identity}
                self._move(log, replace(at.cut(log.size), lost=None, size=log.size, **place))
                self._move(other, None)
                return False
        return awaited and self._now - log.changed < _COPY_WAIT

    def _read(self, log: Log, *, final: bool = False) -> None:
        self._opened(log)
        log.problem, log.eventless = None, False
        if log.is_compressed():
            self._source.say(logging.INFO, f"{log.path} is compressed, so it is not read")
        else:
            for tables, after in log.steps(self._engine.config, final):
                read = after.offset - log.position.offset
                self._move(log, after)
                self._commit(tables, printable(after.path))
                self._source.lag = max(0, (self._source.lag or 0) - read)
                if self._stop.is_set():
                    return
        log.due, log.eventless = False, log.is_new

    def _opened(self, log: Log) -> int:
        self._open.pop(log, None)
        self._open[log] = None
        if len(self._open) > _OPEN_FILES:
            oldest = next(iter(self._open))
            oldest.close()
            del self._open[oldest]
        return log.open()

    @contextmanager
    def _guarded(self, log: Log) -> Iterator[None]:
        """One file that cannot be read does not hold up the others."""
        try:
            yield
        except FileNotFoundError:
            pass  # renamed just now, and the next scan finds it
        except OSError as error:
            log.problem = f"cannot read {log.path}: {error.strerror}"
        except Unreadable as error:
            log.problem, log.due = f"{log.path}: {error}", False

    def _lose(self, log: Log) -> None:
        log.close()
        self._move(log, None if log.is_new else replace(log.position, lost=self._now))

    def _move(self, log: Log, position: Position | None) -> None:
        if position is None:
            del self._logs[log.key]
            self._unsaved[log.key] = None
        else:
            self._logs[log.key], log.position = log, position
            # JSON cannot hold every file name, and the inode will find the file again.
            path = os.fsencode(position.path).decode(errors="replace")
            self._unsaved[log.key] = replace(position, path=path)

    def _commit(self, tables: Sequence[Table] = (), name: str = "") -> None:
        if self._unsaved:
            decoded = self._engine.decode(tables, self._source.model)
            self._source.commit(self._engine, [Submission(decoded, name, positions=self._unsaved)])
            self._unsaved = {}
