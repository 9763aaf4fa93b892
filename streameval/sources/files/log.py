"""One followed file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from streameval.config import Config
from streameval.errors import StreamevalError
from streameval.sources.files.parsing import MAX_LINE, Parser, Step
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
        self.problem: str | None = None
        self._stamp: tuple[int, int] | None = None
        self._parser = Parser()

    @property
    def path(self) -> Path:
        return Path(self.position.path)

    @property
    def is_new(self) -> bool:
        return not self.position.marks

    @property
    def unread(self) -> int:
        return 0 if self.eventless and not self.due else max(0, self.size - self.position.offset)

    def note(self, status: os.stat_result, now: int) -> None:
        if (stamp := (status.st_size, status.st_ctime_ns)) != self._stamp:
            self._stamp, self.changed, self.due = stamp, now, True
            self.size, self.modified = status.st_size, status.st_mtime_ns

    def open(self) -> int:
        if self.fd is None:
            self.fd = os.open(self.position.path, os.O_RDONLY | os.O_NONBLOCK)
            if identity(os.fstat(self.fd)) != self.position.identity:
                self.close()
                raise FileNotFoundError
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
        with suppress(OSError), self.path.open("rb") as own:
            return os.pread(own.fileno(), size - start, start) == os.pread(fd, size - start, start)
        return False

    def steps(self, config: Config, final: bool) -> Iterator[Step]:
        """What is new, up to the size last noted. The caller moves the position after each."""
        while (left := self.size - (at := self.position).offset) > 0:
            for limit in (_BLOCK, MAX_LINE + 1):
                data = os.pread(self.open(), min(left, limit), at.offset)
                if not at.is_in(self.open()):  # after reading, as a truncation may come at any time
                    return
                try:
                    tables, after = self._parser.parse(data, at, config, final and left <= limit)
                except StreamevalError as error:
                    raise Unreadable(error) from None
                if after.offset > at.offset or left <= limit:
                    break
            if after.offset == at.offset:
                return
            yield tables, replace(after, size=self.size)
