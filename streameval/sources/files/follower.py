"""Follows every file that some patterns match.

A log is known by its inode for as long as that still holds the bytes that were read. Once it does
not, the log is lost, and a copy or an edit of it may take its place. An error loses no log.

Some losses cannot be seen from here. Copy-and-truncate loses what is written between its two steps,
unless that was read in time. A log that is begun and rotated while the monitor is down is found
only if a pattern matches its new name. And a writer that does not reopen its log after an edit has
replaced the file writes to no one.
"""

import errno
import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from streameval.config.settings import FileSource
from streameval.errors import printable
from streameval.monitor.engine import Engine
from streameval.sources.files.copies import WAIT, CopyDetector
from streameval.sources.files.listing import Listing, is_backup, may_continue
from streameval.sources.files.log import Log, LogSet, Unreadable
from streameval.sources.files.position import Position
from streameval.sources.groups import SourceGroup
from streameval.sources.source import ResumableSource

_POLL = 0.2
_IDLE_SHARE = 0.05  # of one core, however many files there are to look at
_MINUTE = 60 * 10**6
_LINGER = 5 * _MINUTE  # for a writer that has yet to notice a rename
_REMEMBER = 24 * 60 * _MINUTE  # for a volume that comes back


class Follower(ResumableSource):
    unit = "line"

    def __init__(self, patterns: Mapping[str, SourceGroup[FileSource]], model: str | None) -> None:
        super().__init__("file", ",".join(patterns), model)
        self.patterns = patterns

    def pull(self, engine: Engine, stop: Event) -> None:
        with closing(Scanner(self, engine, stop)) as scanner:
            while not stop.is_set():
                began = time.thread_time()
                busy = scanner.scan()
                stop.wait(_POLL if busy else max(_POLL, (time.thread_time() - began) / _IDLE_SHARE))


class Scanner:
    """The logs of a follower, from their committed positions until the first failure."""

    def __init__(self, source: Follower, engine: Engine, stop: Event) -> None:
        self._source, self._engine, self._stop = source, engine, stop
        self._logs = LogSet(source, engine)
        self._now, self._listing = engine.now(), Listing(())
        self._unsure: set[Log] = set()  # those that this scan failed to find or to read
        for log in self._logs.live():
            if log.position.pattern not in source.patterns:
                self._lose(log, sought=False)

    def close(self) -> None:
        for log in self._logs:
            log.close()

    def scan(self) -> bool:
        """Read whatever is new. Says whether any file had changed."""
        self._now, self._listing = self._engine.now(), Listing(self._source.patterns)
        self._unsure = set()
        for log in self._logs.live():
            with self._guarded(log):
                self._track(log)
        self._add_new_files()
        due = [log for log in self._logs.live() if log.due and log not in self._unsure]
        due.sort(key=lambda log: log.modified)
        copies = CopyDetector(self._logs, self._source, self._now, self._unsure)
        for log in filter(lambda log: log.is_new, due):
            with self._guarded(log):
                log.update_stat(os.fstat(self._logs.opened(log)), self._now)
                log.exclude_padding()
                copies.claim(log)
        self._source.lag = sum(log.unread for log in self._logs.live())
        for log in filter(lambda log: log not in self._unsure, due):
            with self._guarded(log):
                self._logs.opened(log)
                if log.position.unedited:
                    copies.resume(log)
                log.waiting = log.is_new and not copies.place(log, self._read)
                if not log.waiting:
                    self._read(log)
        self._report_lost(copies)
        self._logs.commit()
        live, listing = self._logs.live(), self._listing
        problems = [*listing.mistakes, *listing.errors.values(), *(log.problem for log in live)]
        self._source.lag = sum(log.unread for log in live)
        self._source.report(next(filter(None, problems), None))
        return bool(due)

    def _track(self, log: Log) -> None:
        """Find out where a log is now, or that it is lost."""
        at, size, listing = log.position, log.size, self._listing
        matched = listing.found.get(at.identity)
        seen = matched or listing.inside(log.path.parent, at.pattern).get(at.identity)
        if seen and (seen.pattern, seen.path) != (at.pattern, at.path):
            self._logs.move(log, at.moved(seen.pattern, seen.path))
        deleted = seen is None and log.fd is not None and not os.fstat(log.fd).st_nlink
        if seen is None and not deleted and listing.may_hide(log):
            self._unsure.add(log)
            return
        if seen is None and log.fd is None:
            self._lose(log, sought=True)
            return
        status = seen.status if seen else os.fstat(self._logs.opened(log))
        log.update_stat(status, self._now)
        if log.due or log.is_padded:  # a write through a memory map changes no ctime
            if not at.is_in(self._logs.opened(log)):
                log.position, log.size = at, size  # it did not move: its inode was reused
                self._lose(log, sought=True)
                return
            log.exclude_padding()
        quiet = self._now - log.changed > _LINGER
        if not matched and (deleted or (quiet and not listing.may_hide(log))):
            if not log.waiting:
                if log.is_new and log.due:
                    return  # it may be a draft, so it is placed first
                self._read(log, final=not deleted)
            if not self._stop.is_set():
                self._lose(log, sought=bool(log.unread))

    def _add_new_files(self) -> None:
        """Start a log for each file that has none, unless it is a lost one that has come back."""
        lost, taken = self._logs.lost(), {log.position.identity for log in self._logs.live()}
        copied = self._listing.copies([log for log in lost if log.position.sought])
        new = {
            key: seen for key, seen in (copied | self._listing.found).items() if key not in taken
        }
        for log in lost:
            if seen := new.pop((at := log.position).identity, None):
                with self._guarded(log):
                    # A later edit may get the inode of a deleted backup, and begins as that did.
                    spent = is_backup(log.path.name) and seen.path not in (at.path, at.former)
                    if not spent and seen.holds(at):
                        back = replace(at, pattern=seen.pattern, path=seen.path, lost=None)
                        self._logs.move(log, replace(back, sought=False))
                        log.update_stat(seen.status, self._now)
                    else:
                        new[at.identity] = seen
        for key, seen in new.items():
            log = self._logs.add(Position(pattern=seen.pattern, path=seen.path, identity=key))
            log.update_stat(seen.status, self._now)

    def _report_lost(self, copies: CopyDetector) -> None:
        """Tell of the lost logs that nothing has continued, and forget the oldest."""
        lost, errors = self._logs.lost(), self._listing.errors
        occupied = {log.position.path for log in self._logs.live()} if lost else ()
        for log in lost:
            at = log.position
            age = self._now - (at.lost or 0)
            if at.sought:
                hidden = self._listing.may_hide(log)
                hidden |= any(may_continue(Path(path).name, log.path) for path in errors)
                if hidden and age < WAIT:
                    continue
                self._logs.move(log, replace(at, sought=False))
                # Nothing shows what a log held at its end, unless it had been rotated already.
                replaced = at.path in occupied and not copies.by_name.is_rotated(log.path.name)
                if log.unread or replaced:
                    self._source.gap(
                        f"{log.path} was truncated, removed or compressed, and whatever followed "
                        f"line {at.line - 1} is lost; a file in its place is read from its start, "
                        "and what it repeats counts twice: rotate by renaming, and delay "
                        "compression"
                    )
            elif age > _REMEMBER and not errors:
                self._logs.move(log, None)

    def _read(self, log: Log, *, final: bool = False) -> None:
        self._logs.opened(log)
        log.problem, log.eventless, at = None, False, log.position
        if at.marks and not at.landmarks:  # stored by a release that kept none
            self._logs.move(log, replace(at, landmarks=log.after(at.line - 1, at).landmarks))
        if log.is_compressed():
            self._source.say(logging.INFO, f"{log.path} is compressed, so it is not read")
        else:
            group = self._source.patterns[at.pattern]
            for tables, after in log.steps(group.reading(self._engine.config), group.first, final):
                read = after.offset - log.position.offset
                self._logs.move(log, after)
                self._logs.commit(
                    partial(group.decode, self._engine, tables), printable(after.path)
                )
                self._source.lag = max(0, (self._source.lag or 0) - read)
                if self._stop.is_set():
                    return
        log.due = False
        log.eventless = log.is_new and (log.is_compressed() or log.ends_a_line())

    @contextmanager
    def _guarded(self, log: Log) -> Iterator[None]:
        """One file that cannot be read does not hold up the others."""
        try:
            yield
        except OSError as error:
            self._unsure.add(log)
            if not isinstance(error, FileNotFoundError):  # renamed, and the next scan finds it
                self._listing.errors[str(log.path)] = f"cannot read {log.path}: {error.strerror}"
            if error.errno == errno.ESTALE:  # only a new descriptor can work
                log.close()
        except Unreadable as error:
            log.problem, log.due = f"{log.path}: {error}", False

    def _lose(self, log: Log, *, sought: bool) -> None:
        log.close()
        lost = replace(log.position, lost=self._now, sought=sought)
        self._logs.move(log, None if log.is_new else lost)
