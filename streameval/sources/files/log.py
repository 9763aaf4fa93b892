"""The files that are being followed: reading each from its position, and committing that."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from streameval.config import Config
from streameval.config.settings import FileSource
from streameval.errors import StreamevalError
from streameval.events.validate import Decoded
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.readers.streams import MAX_LINE
from streameval.sources.files.parsing import Parser, Step, first_names
from streameval.sources.files.position import MARK_BYTES, LineChecksums, Position, identity
from streameval.sources.source import ResumableSource

_BLOCK = 1 << 20
_COMPRESSED = (
    b"\x1f\x8b",
    b"BZh",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
    b"PK\3\4",
)

OPEN_FILES = 64  # the latest to change stay open, so they can be finished even if deleted

_PADDING_BLOCK = 1 << 16
_NULS = bytes(_PADDING_BLOCK)


class Unreadable(StreamevalError):
    """A file is not a log of events."""


class Log:
    """One followed file."""

    def __init__(self, key: str, position: Position) -> None:
        self.key, self.position = key, position
        self.fd: int | None = None
        self.size, self.modified = position.size, 0
        self.changed = 0  # when it was last seen to change, by the monitor's clock
        self.due = False  # whether it has changed since it was last read
        self.eventless = False  # whether it was last read to no purpose: a header, or an archive
        self.waiting = False  # whether it is new, and may yet turn out to continue another log
        self.repeats_since: int | None = None  # since when it has been seen to repeat another log
        self.problem: str | None = None
        self._stat: tuple[int, int] | None = None  # its size and ctime when last seen
        self._padded_stat: tuple[int, int] | None = None  # the same, if it then ended in padding
        self._parser: Parser | None = None

    @property
    def path(self) -> Path:
        return Path(self.position.path)

    @property
    def is_new(self) -> bool:
        return not self.position.marks

    @property
    def is_padded(self) -> bool:
        return self._padded_stat is not None

    @property
    def unread(self) -> int:
        return 0 if self.eventless and not self.due else max(0, self.size - self.position.offset)

    def update_stat(self, status: os.stat_result, now: int) -> None:
        """Make the log due if its size or its time of change is new."""
        if (stat := (status.st_size, status.st_ctime_ns)) != self._stat:
            if not self._padded_stat or self._padded_stat[0] != status.st_size:
                self.size, self._padded_stat = status.st_size, None
            self._stat, self.changed, self.due = stat, now, True
            self.modified = status.st_mtime_ns

    def exclude_padding(self) -> None:
        """Leave out of the size any NULs at the end, which a writer has yet to fill."""
        assert self._stat
        if self.is_compressed():
            return
        fd, whole = self.open(), self._stat[0]
        size = _first_nul(fd, self.size, whole) if self._padded_stat else self.size
        if size == self.size and self._padded_stat != self._stat:
            size = _padding_start(fd, self.position.offset, whole)
        self.due |= size > self.size
        self.size, self._padded_stat = size, self._stat if size < whole else None

    def open(self) -> int:
        if self.fd is None:
            fd = os.open(self.position.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                if identity(os.fstat(fd)) != self.position.identity:
                    raise FileNotFoundError
            except OSError:
                os.close(fd)
                raise
            self.fd = fd
        return self.fd

    def close(self) -> None:
        if self.fd is not None:
            os.close(self.fd)
        self.fd, self._parser = None, None

    def is_compressed(self) -> bool:
        return not self.position.offset and os.pread(self.open(), 8, 0).startswith(_COMPRESSED)

    def starts_with(self, fd: int, size: int) -> bool:
        """Whether another file looks like a copy of this one."""
        if not self.is_new:
            return self.position.begins_like(fd, size)
        start = max(0, size - MARK_BYTES)
        with self.path.open("rb") as file:
            return os.pread(file.fileno(), size - start, start) == os.pread(fd, size - start, start)

    def lines(self, limit: int | None = None) -> LineChecksums:
        return LineChecksums(self._blocks(min(self.size, limit or self.size)))

    def after(self, lines: int, like: Position) -> Position:
        """The position past so many lines, as if they had been read in the format of `like`."""
        now = self.position
        at = Position(pattern=now.pattern, path=now.path, identity=now.identity, former=now.former)
        at = replace(at, format=like.format, delimiter=like.delimiter, columns=like.columns)
        at = replace(at, decimal=like.decimal, day_first=like.day_first)
        # The first mark must reach past a header.
        for last in (min(lines, 2 if like.columns else 1), lines):
            while at.line <= last and (data := self._read(at.offset, MAX_LINE)):
                wanted = last + 1 - at.line
                if data.count(b"\n") >= wanted:
                    data = data[: len(data) - len(data.split(b"\n", wanted)[-1])]
                elif at.offset + len(data) < self.size:
                    data = data[: data.rfind(b"\n") + 1 or None]
                at = at.past(data).marked(data, at)
        return replace(at, size=self.size, columns=self._columns(at))

    def ends_a_line(self) -> bool:
        return self._read(max(0, self.size - 1), 1) in b"\n"

    def _columns(self, at: Position) -> tuple[str, ...]:
        """Those of its first line, if an edit has left no header with the ones that it had."""
        if not at.columns:
            return ()
        names = first_names(self._read(0, _BLOCK), at.delimiter)
        if len(names) != len(at.columns) or names == at.columns:
            return at.columns
        former = re.compile(rb"\W+".join(re.escape(name.encode()) for name in at.columns))
        return at.columns if any(map(former.search, self._blocks(at.offset))) else names

    def steps(self, config: Config, source: FileSource, final: bool) -> Iterator[Step]:
        """What is new, up to the size last seen. The caller moves the position after each."""
        if not (self._parser and self._parser.config is config and self._parser.source is source):
            self._parser = Parser(config, source)
        parser = self._parser
        while (at := self.position).offset < self.size:
            for data in self._attempts(at.offset):
                if not at.is_in(self.open()):  # after reading, as a truncation may come at any time
                    return
                tables, after = self._parse(parser, data, final)
                if after.offset > at.offset:
                    break
            else:
                return
            yield tables, replace(after, size=self.size)

    def _attempts(self, offset: int) -> Iterator[bytes]:
        """Ever more of what follows: up to a hole, a block, and enough for the longest line."""
        data = self._read(offset, _BLOCK)
        if b"\0" in data and (hole := data.find(b"\n\0") + 1):
            yield data[:hole]
        yield data
        if offset + _BLOCK < self.size:
            yield self._read(offset, MAX_LINE + 1)

    def _parse(self, parser: Parser, data: bytes, final: bool) -> Step:
        at = self.position
        if data.startswith(b"\0"):  # a writer that does not append leaves a hole after truncation
            return [], replace(at, offset=at.offset + len(data) - len(data.lstrip(b"\0")))
        final = final and at.offset + len(data) == self.size
        try:
            tables, after = parser.parse(data, at, final)
        except StreamevalError as error:
            raise Unreadable(error) from None
        return tables, replace(after.marked(data[: after.offset - at.offset], at), unedited=b"")

    def _blocks(self, end: int) -> Iterator[bytes]:
        return (self._read(start, min(_BLOCK, end - start)) for start in range(0, end, _BLOCK))

    def _read(self, offset: int, limit: int) -> bytes:
        return os.pread(self.open(), min(limit, self.size - offset), offset)


class LogSet:
    """The logs of one source: their positions, committed or not, and which of them are open."""

    def __init__(self, source: ResumableSource, engine: Engine) -> None:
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


def _padding_start(fd: int, floor: int, size: int) -> int:
    """Where the NULs that end a file begin, searching back as far as `floor`."""
    if (last := os.pread(fd, 2, max(0, size - 2))) == b"\0\n":
        size -= 1  # some writers set the size by writing its last byte
    elif not last.endswith(b"\0"):
        return size
    while size > floor:
        begin = max(floor, size - _PADDING_BLOCK)
        if (data := os.pread(fd, size - begin, begin)) != _NULS and (text := data.rstrip(b"\0")):
            return begin + len(text)
        size = begin
    return size


def _first_nul(fd: int, offset: int, size: int) -> int:
    """Where the first NUL from `offset` on is, which is quicker to find than `_padding_start`."""
    while offset < size and (data := os.pread(fd, min(_PADDING_BLOCK, size - offset), offset)):
        if (nul := data.find(b"\0")) >= 0:
            return offset + nul
        offset += len(data)
    return offset
