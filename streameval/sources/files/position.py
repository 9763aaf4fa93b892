"""How far a log has been read, and how to know it again. Every later release must load these.

Marks are checksums of bytes, which show that a file still holds what was read. Landmarks are
checksums of a few lines, by which the place is found again after an edit: of the first lines, the
last lines, and some between that thin out with age.
"""

import os
from collections.abc import Iterable
from math import log2
from typing import Literal, NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

Identity = tuple[int, int]  # device and inode

MARK_BYTES = 4096

Numbers = NDArray[np.int64]

_FIRST, _LAST = 3, 24
_STORED = np.dtype([("line", "<u4"), ("crc", "<u4")])
_SHIFTS_TRIED = 64
# Evidence is in bits: a line that would match by chance once in 256 times gives 8.
_UNIQUE_BITS = (8, 16)
_EDIT_BITS = 7
_PROOF_BITS = 16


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
        return replace(self, landmarks=_extended_landmarks(before.landmarks, data[start:], line))

    def begins_like(self, fd: int, size: int) -> bool:
        """Whether a file holds what was read, as far as its size goes, and at least one event."""
        marks = [mark for mark in self.marks if mark.end <= size]
        return bool(marks) and all(
            crc32(os.pread(fd, mark.end - mark.start, mark.start)) == mark.crc for mark in marks
        )

    def is_in(self, fd: int) -> bool:
        size = os.fstat(fd).st_size
        return size >= self.offset and (not self.marks or self.begins_like(fd, size))

    def moved(self, pattern: str, path: str) -> "Position":
        """For a log that is now found under another pattern, or at another path."""
        former = self.former if path == self.path else self.path
        return replace(self, pattern=pattern, path=path, former=former)

    def cut(self, size: int) -> "Position":
        """For a copy, which lacks whatever was written after it was made."""
        marks = tuple(mark for mark in self.marks if mark.end <= size)
        return replace(self, offset=min(self.offset, size), marks=marks)


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


class Overlap(NamedTuple):
    """How far a file repeats a log."""

    matched: int  # the last line of the file that is known to be from the log
    missing: int  # how many lines followed that one in the log
    passed: int  # how many lines of the file are best taken for read
    proven: bool  # whether chance is ruled out, and no other place fits as well
    inserted: bool  # whether some of the lines up to `matched` were never in the log

    @property
    def is_exact(self) -> bool:
        return self.proven and not self.inserted and self.passed == self.matched


def _extended_landmarks(landmarks: bytes, data: bytes, line: int) -> bytes:
    """The landmarks once `data`, which starts on this line, has been read too."""
    ends = np.flatnonzero(np.frombuffer(data.rstrip() + b"\n", np.uint8) == ord("\n"))
    last, old = line + len(ends) - 1, np.frombuffer(landmarks, _STORED)
    numbers = np.concatenate([old["line"], np.arange(line, last + 1)])
    age = last - numbers
    spacing = 1 << np.maximum(np.frexp(age)[1].astype(np.int64) - 2, 0)  # two to each doubling
    kept = (age < _LAST) | (numbers & (spacing - 1) == 0)
    kept[:_FIRST] = True
    new = [
        ((line + index) % 2**32, crc)
        for index in np.flatnonzero(kept[len(old) :]).tolist()
        if (crc := _checksum(data[ends[index - 1] + 1 if index else 0 : ends[index]]))
    ]
    return np.concatenate([old[kept[: len(old)]], np.array(new, _STORED)]).tobytes()


class LineChecksums:
    """The checksum of each line of a file."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        parts, rest = [], b""
        for block in blocks:
            *whole, rest = (rest + block).split(b"\n")
            parts.append(np.fromiter(map(_checksum, whole), np.uint32, len(whole)))
            rest = rest.lstrip(b"\0")[: 8 << 20]  # no event is so long
        self.whole = sum(map(len, parts))
        self._crcs = np.concatenate([*parts, np.array([_checksum(rest)], np.uint32)])
        self._values, self._counts = np.unique(self._crcs, return_counts=True)

    def overlap(self, landmarks: bytes, *, header: bool) -> Overlap | None:
        """None if the file has no more in common with the log than chance would give it."""
        marks = np.frombuffer(landmarks, _STORED)
        numbers, crcs = marks["line"].astype(np.int64), marks["crc"]
        places = np.searchsorted(self._values, crcs).clip(max=len(self._values) - 1)
        counts = np.where(self._values[places] == crcs, self._counts[places], 0)
        if not counts.any():
            return None
        bits = self._bits(crcs, counts)
        shifts = self._likely_shifts(numbers, crcs, bits)
        lines = numbers[:, None] + shifts
        fits = self._crcs[(lines - 1).clip(0, self.whole)] == crcs[:, None]
        fits &= (lines >= 1) & (lines <= self.whole + 1)
        mark, column = np.nonzero(fits)
        chain, evidence = _best_chain(mark, lines[fits], shifts[column], bits[mark])
        mark, shift = mark[chain], shifts[column[chain]]
        matched, missing = int(numbers[mark[-1]] + shift[-1]), int(numbers[-1] - numbers[mark[-1]])
        strong = evidence >= _PROOF_BITS + log2(self.whole + 1)
        # A few lines prove nothing, but may be all that an edit left.
        expected = min(matched - 1 if header else matched, _LAST)
        if not (strong or (missing <= 1 and len(chain) >= max(expected - 1, expected // 2 + 1))):
            return None
        # What stands in place of the missing lines is those, changed, unless too much differs.
        differing = np.count_nonzero(numbers[mark[-1] + 1 :] + shift[-1] <= self.whole)
        if differing > len(chain):
            return Overlap(matched, missing, matched, proven=False, inserted=False)
        rivals = np.count_nonzero(fits[mark[shift == shift[-1]]].all(axis=0)) - 1
        passed = max(matched, min(matched + missing, self.whole))
        inserted = bool((np.diff(shift, prepend=0) > 0).any())
        return Overlap(matched, missing, passed, strong and not rivals, inserted)

    def _bits(self, crcs: NDArray[np.uint32], counts: Numbers) -> NDArray[np.float64]:
        """What a match of each landmark is worth: little, where lines often repeat."""
        groups = [self._counts[self._values != 0], np.unique(crcs, return_counts=True)[1]]
        pairs = sum(float(group.sum()) * (group.sum() - 1) for group in groups)
        equal = sum(float(group @ (group - 1)) for group in groups)
        least, most = _UNIQUE_BITS
        unique = min(log2((pairs + 1) / (equal + 1)), most)
        repeated = np.log2(len(self._crcs) / counts.clip(min=1)).clip(0.01, most)
        return np.where(counts > 1, repeated, max(unique, 0.01 if equal else least))

    def _likely_shifts(
        self, numbers: Numbers, crcs: NDArray[np.uint32], bits: NDArray[np.float64]
    ) -> Numbers:
        """By how many lines the landmarks may have moved: the best supported, then the least."""
        votes = np.zeros(numbers.max() + len(self._crcs), np.float32)
        for number, crc, worth in zip(numbers.max() - numbers, crcs, bits, strict=True):
            votes[number + np.flatnonzero(self._crcs == crc)] += worth
        voted = np.flatnonzero(votes)
        shifts: Numbers = voted + 1 - numbers.max()
        return shifts[np.lexsort((np.abs(shifts), -votes[voted]))[:_SHIFTS_TRIED]]


def _best_chain(
    marks: Numbers, lines: Numbers, shifts: Numbers, bits: NDArray[np.float64]
) -> tuple[list[int], float]:
    """The matches, in the order of both files, that give the most evidence for the fewest edits."""
    scores, parents = bits.copy(), np.full(len(bits), -1)
    for index in range(1, len(bits)):
        step = shifts[index] - shifts[:index]
        edited = (step != 0) | (marks[:index] != marks[index] - 1)
        # A long jump has more places to land on by chance, and insertions are rare.
        jump = np.log2(np.abs(step).clip(min=1))
        cost = np.where(edited, _EDIT_BITS, 0) + np.where(step > 0, 2 * jump, jump)
        earlier = (marks[:index] < marks[index]) & (lines[:index] < lines[index])
        gains = np.where(earlier, scores[:index] - cost, 0)
        if gains[best := gains.argmax()] > 0:
            scores[index], parents[index] = bits[index] + gains[best], best
    chain = [int(scores.argmax())]
    while parents[chain[-1]] >= 0:
        chain.append(int(parents[chain[-1]]))
    return chain[::-1], float(scores.max())


def _checksum(line: bytes) -> int:
    """Is 0 for a blank line, and blind to what editors change unasked: line ends and a BOM."""
    return crc32(line.strip(b"\0\t\r \xef\xbb\xbf"))
