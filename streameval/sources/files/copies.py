"""Decides where a file that has not been read starts: it may be a copy or an edit of a log.

An edit never changes or removes an event that has counted, so all that is decided is where to go
on. Lines that were inserted among those that were read do not count. If other lines stand in place
of the last ones, they may be changed or new, so as many as are missing are passed, with a gap. If
every line has changed, the file is read from its start, and events with no id count twice.

A file that is deleted and written again with the same name and bytes is taken for the old one, for
as long as that is remembered.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Container
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from streameval.sources.files.listing import LogsByName, family, is_backup, is_copy
from streameval.sources.files.log import OPEN_FILES, Log, LogSet
from streameval.sources.files.position import LineChecksums, Overlap, Position
from streameval.sources.source import ResumableSource

WAIT = 60 * 10**6  # for the truncation that follows a copy, or the rename that follows a draft
_DRAFT_BYTES = 32 << 20  # so that a large new log is not read twice


class CopyDetector:
    """Serves one scan, and compares with the logs as they were when it began."""

    def __init__(
        self, logs: LogSet, source: ResumableSource, now: int, unsure: Container[Log]
    ) -> None:
        self._logs, self._source, self._now, self._unsure = logs, source, now, unsure
        self._known = {log: log.position for log in logs if not log.is_new}

    @cached_property
    def by_name(self) -> LogsByName:
        return LogsByName(self._logs)

    def claim(self, log: Log) -> None:
        """A copy of a lost log takes its position."""
        fd, position = self._logs.opened(log), log.position
        for other in self._originals(log):
            at = other.position
            if at.lost is not None and is_copy(log.path.name, fd, log.size, other):
                at = at.cut(log.size).moved(position.pattern, position.path)
                at = replace(at, identity=position.identity, lost=None, sought=False, size=log.size)
                self._logs.move(log, at)
                self._logs.move(other, None)
                return

    def place(self, log: Log, finish: Callable[[Log], None]) -> bool:
        """Move past whatever was counted from another file. False if it is too soon to tell."""
        self._inherit_header(log)
        if not log.size or log.is_compressed():
            return True
        if self._awaits_original(log):
            return False
        predecessors = self._predecessors(log)
        for other in predecessors:
            if other in self._unsure and not _is_rotated(other, log):
                return False
            if other.due and other.position.lost is None and other not in self._unsure:
                finish(other)  # the file may also hold what this has yet to give
        self._logs.opened(log)
        if predecessors and (self._continues(log, predecessors) or log.repeats_since is None):
            return True
        return self._release(log)

    def resume(self, log: Log) -> None:
        """Pass the rest of an edit that was first seen while it was being written."""
        at = log.position
        overlap = log.lines().overlap(at.unedited, header=bool(at.columns))
        if overlap and overlap.matched >= at.line:
            self._skip_overlap(log, replace(at, landmarks=at.unedited), overlap, "was edited")

    def _originals(self, log: Log) -> list[Log]:
        return [
            other
            for other in self.by_name.of(log.path.name)
            if other in self._logs and other.position.identity != log.position.identity
        ]

    def _awaits_original(self, log: Log) -> bool:
        """A copy of a live log waits for it to be lost, as does a file in the place of one."""
        fd = self._logs.opened(log)
        for other in self._originals(log):
            unsure, longer = other in self._unsure, len(log.path.name) > len(other.path.name)
            if unsure and other.path == log.path:
                return True
            if other.position.lost is not None or not longer or (unsure and other.is_new):
                continue
            if other.starts_with(fd, log.size):
                if unsure or self._now - log.changed < WAIT:
                    return True
                if not other.is_new:
                    log.repeats_since = log.changed
        return False

    def _predecessors(self, log: Log) -> list[Log]:
        """Of the logs that had this path, the last to be lost and the last to be moved."""
        had = [other for other in self._by_path.get(log.position.path, ()) if other in self._logs]
        lost = [other for other in had if other.position.lost is not None]
        moved = [other for other in had if other.position.lost is None and other is not log]
        lost.sort(key=lambda other: (other.position.lost, other.modified))
        moved.sort(key=lambda other: other.modified)
        return lost[-1:] + moved[-1:]

    def _continues(self, log: Log, predecessors: list[Log]) -> bool:
        """Whether a file is an edit of a log that had its path. If so, skip what has counted."""
        lines, fd = log.lines(), log.open()
        for other in predecessors:
            at, rotated = other.position, _is_rotated(other, log)
            emptied = at.identity == log.position.identity and at.is_in(fd)
            if emptied or (rotated and at.begins_like(fd, log.size)):
                continue  # a writer that starts afresh may well write the same again
            overlap = _overlap(lines, at)
            if overlap and not rotated:
                self._skip_overlap(log, at, overlap, "was edited")
                self._logs.move(other, replace(at, former="") if at.lost is None else None)
                return True
            if overlap and overlap.proven and not overlap.missing:
                self._skip_overlap(log, at, overlap, f"repeats the end of {other.path}", doubt=True)
                return True
        if any(self._may_be_rewritten(other, log, lines) for other in predecessors):
            self._source.gap(
                f"{log.path} was replaced by a file that does not go on from it, which is read "
                "from its start: if it holds the same events, they count twice"
            )
        return False

    def _may_be_rewritten(self, old: Log, new: Log, lines: LineChecksums) -> bool:
        """Nothing shows that each line was changed, but a new log is seldom born so long."""
        at = old.position
        if at.sought or at.identity == new.position.identity:
            return False  # the loss of the log gives the gap
        recent = self._now - (at.lost or old.changed) < WAIT
        return recent and not _is_rotated(old, new) and 2 * lines.whole >= at.line

    def _release(self, log: Log) -> bool:
        """A file that repeats a neighbour is held, as it may be the draft of an edit."""
        if log.repeats_since is None:
            if not self._repeated(log, _DRAFT_BYTES):
                return True
            log.repeats_since = self._now
        if self._now - log.repeats_since < WAIT:
            return False
        if found := self._repeated(log):
            self._skip_overlap(log, *found, f"repeats {found[0].path}", doubt=True)
        else:
            self._source.gap(
                f"{log.path} looked like a copy of another log, but stayed, and is read from its "
                "start: if it is a copy, its events count twice, so keep copies out of the path"
            )
        log.repeats_since = None
        return True

    def _repeated(self, log: Log, limit: int | None = None) -> tuple[Position, Overlap] | None:
        neighbours = self._by_folder.get(log.path.parent, [])[-OPEN_FILES:]
        lines = log.lines(limit) if neighbours else None
        for at in reversed(neighbours):
            if lines and (overlap := _overlap(lines, at)) and not _is_separate(log, at, overlap):
                return at, overlap
        return None

    def _skip_overlap(
        self, log: Log, old: Position, overlap: Overlap, what: str, *, doubt: bool = False
    ) -> None:
        unfinished = overlap.passed < overlap.matched + overlap.missing
        after = log.after(overlap.passed, old)
        self._logs.move(log, replace(after, unedited=old.landmarks if unfinished else b""))
        done = f"{log.path} {what}: its first {overlap.passed} lines are taken for counted"
        if overlap.is_exact and not doubt:
            self._source.say(logging.INFO, done)
        else:
            self._source.gap(
                f"{done}, which is a guess, so some events may be missed or count twice: "
                "rotate a log rather than edit or copy it"
            )

    def _inherit_header(self, log: Log) -> None:
        """Few writers repeat the header of a CSV log after a rotation."""
        position, kin = log.position, self._by_family.get(family(log.path), ())
        if not position.columns and (headed := [other for other in kin if other.position.columns]):
            at = max(headed, key=lambda other: (other.path == log.path, other.modified)).position
            self._logs.move(log, replace(position, delimiter=at.delimiter, columns=at.columns))

    @cached_property
    def _by_path(self) -> dict[str, list[Log]]:
        logs = defaultdict(list)
        for log in self._logs:
            for path in () if log.is_new else (log.position.path, log.position.former):
                logs[path].append(log)
        return logs

    @cached_property
    def _by_family(self) -> dict[tuple[Path, str], list[Log]]:
        logs = defaultdict(list)
        for log in self._logs:
            logs[family(log.path)].append(log)
        return logs

    @cached_property
    def _by_folder(self) -> dict[Path, list[Position]]:
        positions = defaultdict(list)
        for log in sorted(self._known, key=lambda log: log.modified):
            positions[log.path.parent].append(self._known[log])
        return positions


def _overlap(lines: LineChecksums, at: Position) -> Overlap | None:
    return lines.overlap(at.landmarks, header=bool(at.columns))


def _is_rotated(old: Log, successor: Log) -> bool:
    return old.path != successor.path and not is_backup(old.path.name)


def _is_separate(log: Log, neighbour: Position, overlap: Overlap) -> bool:
    """Whether a file is a log of its own, for all that it shares with a neighbour."""
    path = Path(neighbour.path)
    alike = log.path.suffix and log.path.suffix == path.suffix
    older = family(path) == family(log.path) and len(path.name) >= len(log.path.name)
    if alike or older:
        return not overlap.proven or neighbour.begins_like(log.open(), log.size)
    return not overlap.proven and overlap.missing > 1
