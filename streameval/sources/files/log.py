"""One followed file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from streameval.config import Config
from streameval.config.settings import FileSource
from streameval.errors import StreamevalError
from streameval.readers.streams import MAX_LINE
from streameval.sources.files import padding
from streameval.sources.files.landmarks import Lines
from streameval.sources.files.parsing import Parser, Step
from streameval.sources.files.position import MARK_BYTES, Position, identity

_BLOCK = 1 << 20
_COMPRESSED = (
    b"\x1f\x8b",
    b"BZh",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
    b"\x04\x22\x4d\x18",
    b"PK\3\4",
)


class Unreadable(StreamevalError):
    """A file is not a log of events."""


class Log:
    def __init__(self, key: str, position: Position) -> None:
        self.key, self.position = key, position
        self.fd: int | None = None
        self.size, self.modified = position.size, 0
        self.changed = 0  # when it was last seen to change, by the monitor's clock
        self.due = False  # whether it has changed since it was last read
        self.eventless = False  # whether it was last read to no purpose: a header, or an archive
        self.waiting = False  # whether it is new, and may yet turn out to continue another log
        self.repeats: int | None = None  # since when it has been seen to repeat another log
        self.problem: str | None = None
        self._stamp: tuple[int, int] | None = None
        self._measured: tuple[int, int] | None = None  # the stamp when it last ended in padding
        self._parser = Parser()

    @property
    def path(self) -> Path:
        return Path(self.position.path)

    @property
    def is_new(self) -> bool:
        return not self.position.marks

    @property
    def is_padded(self) -> bool:
        return self._measured is not None

    @property
    def unread(self) -> int:
        return 0 if self.eventless and not self.due else max(0, self.size - self.position.offset)

    def note(self, status: os.stat_result, now: int) -> None:
        if (stamp := (status.st_size, status.st_ctime_ns)) != self._stamp:
            if not self._measured or self._measured[0] != status.st_size:
                self.size, self._measured = status.st_size, None
            self._stamp, self.changed, self.due = stamp, now, True
            self.modified = status.st_mtime_ns

    def measure(self) -> None:
        """Leave out of the size any NULs at the end, which a writer has yet to fill."""
        assert self._stamp
        if self.is_compressed():
            return
        fd, whole = self.open(), self._stamp[0]
        size = padding.filled_from(fd, self.size, whole) if self._measured else self.size
        if size == self.size and self._measured != self._stamp:
            size = padding.start(fd, self.position.offset, whole)
        self.due |= size > self.size
        self.size, self._measured = size, self._stamp if size < whole else None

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
        self.fd, self._parser = None, Parser()

    def is_compressed(self) -> bool:
        return not self.position.offset and os.pread(self.open(), 8, 0).startswith(_COMPRESSED)

    def starts_with(self, fd: int, size: int) -> bool:
        """Whether another file looks like a copy of this one."""
        if not self.is_new:
            return self.position.begins_like(fd, size)
        start = max(0, size - MARK_BYTES)
        with self.path.open("rb") as file:
            return os.pread(file.fileno(), size - start, start) == os.pread(fd, size - start, start)

    def lines(self, limit: int | None = None) -> Lines:
        return Lines(self._blocks(min(self.size, limit or self.size)))

    def after(self, lines: int, like: Position) -> Position:
        """The position past so many lines, as if they had been read in the format of `like`."""
        position = self.position
        at = Position(
            pattern=position.pattern,
            path=position.path,
            identity=position.identity,
            former=position.former,
        )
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
        from streameval.sources.files.rows import first_names  # brings in polars

        names = first_names(self._read(0, _BLOCK), at.delimiter)
        if len(names) != len(at.columns) or names == at.columns:
            return at.columns
        former = re.compile(rb"\W+".join(re.escape(name.encode()) for name in at.columns))
        return at.columns if any(map(former.search, self._blocks(at.offset))) else names

    def steps(self, config: Config, source: FileSource, final: bool) -> Iterator[Step]:
        """What is new, up to the size last noted. The caller moves the position after each."""
        while (at := self.position).offset < self.size:
            for data in self._attempts(at.offset):
                if not at.is_in(self.open()):  # after reading, as a truncation may come at any time
                    return
                tables, after = self._parse(data, config, source, final)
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

    def _parse(self, data: bytes, config: Config, source: FileSource, final: bool) -> Step:
        at = self.position
        if data.startswith(b"\0"):  # a writer that does not append leaves a hole after truncation
            return [], replace(at, offset=at.offset + len(data) - len(data.lstrip(b"\0")))
        final = final and at.offset + len(data) == self.size
        try:
            tables, after = self._parser.parse(data, at, config, source, final)
        except StreamevalError as error:
            raise Unreadable(error) from None
        return tables, replace(after.marked(data[: after.offset - at.offset], at), unedited=b"")

    def _blocks(self, end: int) -> Iterator[bytes]:
        return (self._read(start, min(_BLOCK, end - start)) for start in range(0, end, _BLOCK))

    def _read(self, offset: int, limit: int) -> bytes:
        return os.pread(self.open(), min(limit, self.size - offset), offset)
