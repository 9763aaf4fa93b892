"""How far a log has been read, and how to know it again. Every later release must load these."""

import os
from typing import Literal
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from streameval.sources.files.landmarks import extended

Identity = tuple[int, int]  # device and inode

MARK_BYTES = 4096


class Mark(Struct, frozen=True, array_like=True):
    """The checksum of some bytes that were read."""

    start: int
    end: int
    crc: int


class Position(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pattern: str
    path: str
    identity: Identity
    size: int = 0
    offset: int = 0
    line: int = 1  # of the byte at `offset`
    marks: tuple[Mark, ...] = ()
    format: Literal["ndjson", "csv"] | None = None
    delimiter: str = ","
    columns: tuple[str, ...] = ()
    decimal: str | None = None  # these two are None until the rows have settled them
    day_first: bool | None = None
    skipping: bool = False  # inside a line that was rejected for its length
    lost: int | None = None  # since when the file is gone, in microseconds
    sought: bool = False  # lost before its end, with no gap yet, as a copy may still turn up
    former: str = ""  # its path before it was last renamed or copied
    landmarks: bytes = b""
    unedited: bytes = b""  # the landmarks before an edit, which may not be written in full yet

    def past(self, data: bytes) -> "Position":
        """Marks end at the first event, at each power of two after it, and at the offset."""
        if not data:
            return self
        begin, end = self.offset, self.offset + len(data)
        powers = range(begin.bit_length(), (end - 1).bit_length()) if self.marks else ()
        marks = self.marks[:1] + tuple(mark for mark in self.marks[1:] if mark.end.bit_count() == 1)
        for stop in [*(1 << power for power in powers), end]:
            start = max(begin, stop - MARK_BYTES)
            marks += (Mark(start, stop, crc32(data[start - begin : stop - begin])),)
        return replace(self, offset=end, line=self.line + data.count(b"\n"), marks=marks)

    def marked(self, data: bytes, before: "Position") -> "Position":
        """With landmarks in `data`, which was read since `before`. A header is not one."""
        if not self.marks or self.skipping or before.skipping:
            return self
        first_event = data[: max(0, self.marks[0].end - before.offset)].rstrip()
        start = first_event.rfind(b"\n") + 1
        line = before.line + data.count(b"\n", 0, start)
        return replace(self, landmarks=extended(before.landmarks, data[start:], line))

    def begins_like(self, fd: int, size: int) -> bool:
        """Whether a file holds what was read, as far as its size goes, and at least one event."""
        marks = [mark for mark in self.marks if mark.end <= size]
        return bool(marks) and all(
            crc32(os.pread(fd, mark.end - mark.start, mark.start)) == mark.crc for mark in marks
        )

    def is_in(self, fd: int) -> bool:
        size = os.fstat(fd).st_size
        return size >= self.offset and (not self.marks or self.begins_like(fd, size))

    def cut(self, size: int) -> "Position":
        """For a copy, which lacks whatever was written after it was made."""
        marks = tuple(mark for mark in self.marks if mark.end <= size)
        return replace(self, offset=min(self.offset, size), marks=marks)


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino
