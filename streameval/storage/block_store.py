"""Files that are written once and never changed: sealed events, and runs of ids.

A file counts only once a transaction has recorded it. Any other is swept away later, so a kill
between the two steps leaves nothing behind.
"""

import errno
import fcntl
import mmap
import os
import re
import shutil
import time
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple
from uuid import uuid4

from msgspec import Struct

from streameval.errors import Damaged, StoreUnavailable

FOLDER = "journal"
DAMAGED = ".damaged"  # ends the name of a file that was set aside
_OURS = re.compile(r"(?:([0-9]+)-)?[0-9a-f]{32}\.")  # those of 0.2.0 have no number
_PIECE = 1 << 20
_CLOCK_TICK = 20_000_000  # nanoseconds, within which two writes may get one time


class File(Struct, frozen=True, array_like=True):
    name: str
    size: int
    crc: int


class DiskSpace(NamedTuple):
    total: int
    free: int


class BlockStore:
    """In memory. `damaged` names the files that have failed a reader, for maintenance to see to."""

    def __init__(self) -> None:
        self.damaged: set[str] = set()
        self.commit = 0  # the number of the state's last one, with which a new file's name begins
        self._contents: dict[str, bytes] = {}
        self._readers: set[object] = set()

    def write(self, suffix: str, pieces: Iterable[bytes]) -> File:
        name, size, crc = f"{self.commit}-{uuid4().hex}{suffix}", 0, 0
        try:
            with self._created(name) as file:
                for piece in pieces:
                    file.write(piece)
                    size, crc = size + len(piece), zlib.crc32(piece, crc)
        except OSError as error:
            raise StoreUnavailable(f"cannot write {self.place(name)}: {error.strerror}") from None
        return File(name, size, crc)

    def view(self, file: File) -> memoryview:
        """On disk, a mapping: its pages take memory only until the view is dropped."""
        return memoryview(self._contents[file.name])

    def read(self, file: File) -> bytes:
        content = b"".join(self._pieces(file))
        self._require(file, zlib.crc32(content))
        return content

    def verify(self, file: File) -> None:
        crc = 0
        for piece in self._pieces(file):
            crc = zlib.crc32(piece, crc)
        self._require(file, crc)

    def holds(self, file: File) -> bool:
        return file.name in self._contents

    def is_sound(self, file: File) -> bool:
        """Whether it can be viewed. If not, it is among the `damaged` from now on."""
        return True

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """No file is swept away meanwhile."""
        self._readers.add(reader := object())
        try:
            yield
        finally:
            self._readers.remove(reader)

    def sweep(self, wanted: Collection[str]) -> bool:
        """Remove all other files. False if a reader has put that off."""
        if self._readers:
            return False
        self._contents = {
            name: content for name, content in self._contents.items() if name in wanted
        }
        return True

    def disk(self) -> DiskSpace | None:
        return None

    def place(self, name: str) -> str:
        return name

    @contextmanager
    def _created(self, name: str) -> Iterator[IO[bytes]]:
        yield (file := BytesIO())
        self._contents[name] = file.getvalue()

    def _pieces(self, file: File) -> Iterator[bytes | memoryview]:
        yield self.view(file)

    def _require(self, file: File, crc: int) -> None:
        if crc != file.crc:
            raise self._damage(file, "is damaged (its checksum does not match)")

    def _damage(self, file: File, fault: str) -> Damaged:
        self.damaged.add(file.name)
        return Damaged(f"{self.place(file.name)} {fault}")


class ScratchBlocks(BlockStore):
    """Temporary files with no name. It also shows those of another store."""

    def __init__(self, behind: BlockStore | None = None) -> None:
        super().__init__()
        self._behind = behind or BlockStore()
        self._files: dict[str, IO[bytes]] = {}

    def view(self, file: File) -> memoryview:
        return (
            _mapped(self._files[file.name]) if file.name in self._files else self._behind.view(file)
        )

    def sweep(self, wanted: Collection[str]) -> bool:
        for name in self._files.keys() - wanted:
            self._files.pop(name).close()
        return True

    def close(self) -> None:
        self.sweep(())

    def place(self, name: str) -> str:
        return "a temporary file" if name in self._files else self._behind.place(name)

    @contextmanager
    def _created(self, name: str) -> Iterator[IO[bytes]]:
        self._files[name] = file = TemporaryFile()  # noqa: SIM115 - `sweep` closes it
        yield file
        file.flush()


class BlockFolder(BlockStore):
    """Synced files beside the state. A backup pins them from its own process, by a lock."""

    def __init__(self, state_dir: Path) -> None:
        super().__init__()
        self.path = state_dir.absolute() / FOLDER
        self._verified: dict[str, int] = {}  # when each file had last changed, as it was verified

    def view(self, file: File) -> memoryview:
        self._verify_if_changed(file)
        with self._opened(file) as opened:
            return _mapped(opened)

    def is_sound(self, file: File) -> bool:
        try:
            self._verify_if_changed(file)
        except Damaged:
            return False
        return True

    def _verify_if_changed(self, file: File) -> None:
        """A view reads only a few of its bytes, so the whole file is verified before the first, and
        again if anything has written to it."""
        try:
            changed_at = (self.path / file.name).stat().st_ctime_ns
        except OSError:
            changed_at = 0  # unknown, so it is verified every time
        if self._verified.get(file.name) != changed_at:
            is_settled = changed_at and abs(time.time_ns() - changed_at) > _CLOCK_TICK
            self.verify(file)
            if is_settled:
                self._verified[file.name] = changed_at

    def holds(self, file: File) -> bool:
        """Whether it is there, at its full size."""
        try:
            return (self.path / file.name).stat().st_size == file.size
        except OSError:
            return False

    def names(self) -> set[str]:
        """Of all the files that a monitor has written."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return {path.name for path in self.path.iterdir() if _OURS.match(path.name)}
        return set()

    def last_commit(self) -> int:
        """The number of the latest commit after which a file was written."""
        return max(
            (int(match[1] or 0) for match in map(_OURS.match, self.names()) if match), default=0
        )

    def set_aside(self, file: File) -> None:
        with suppress(OSError):
            (self.path / file.name).rename(self.path / (file.name + DAMAGED))

    @contextmanager
    def pinned(self) -> Iterator[None]:
        with ExitStack() as held:
            with suppress(FileNotFoundError):  # a state of format 1 has no such folder
                fcntl.flock(held.enter_context(descriptor(self.path)), fcntl.LOCK_SH)
            yield

    def sweep(self, wanted: Collection[str]) -> bool:
        with suppress(OSError), descriptor(self.path) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for name in self.names().difference(wanted):
                os.unlink(name, dir_fd=folder)
                self._verified.pop(name, None)
            return True
        return False

    def disk(self) -> DiskSpace:
        try:
            usage = shutil.disk_usage(self.path.parent)
        except OSError as error:
            raise StoreUnavailable(f"cannot read {self.path.parent}: {error.strerror}") from None
        return DiskSpace(usage.total, usage.free)

    def place(self, name: str) -> str:
        return str(self.path / name)

    def _pieces(self, file: File) -> Iterator[bytes]:
        """Read and not mapped, since a bad sector in a mapping would kill the process."""
        with self._opened(file) as opened:
            while piece := opened.read(_PIECE):
                yield piece

    @contextmanager
    def _opened(self, file: File) -> Iterator[IO[bytes]]:
        try:
            with (self.path / file.name).open("rb", buffering=0) as opened:
                if os.fstat(opened.fileno()).st_size != file.size:
                    raise self._damage(file, "is damaged (its size has changed)")
                yield opened
        except FileNotFoundError:
            raise self._damage(file, "is missing") from None
        except OSError as error:
            if error.errno == errno.EIO:
                raise self._damage(file, "is damaged (the disk cannot read it)") from None
            raise StoreUnavailable(f"cannot read {self.place(file.name)}: {error}") from None

    @contextmanager
    def _created(self, name: str) -> Iterator[IO[bytes]]:
        self.path.mkdir(exist_ok=True)
        try:
            with (self.path / name).open("xb") as file:
                yield file
                file.flush()
                _to_the_medium(file.fileno())
            sync(self.path)
        except BaseException:
            (self.path / name).unlink(missing_ok=True)
            raise


@contextmanager
def descriptor(path: Path) -> Iterator[int]:
    fd = os.open(path, os.O_RDONLY)
    try:
        yield fd
    finally:
        fcntl.flock(fd, fcntl.LOCK_UN)  # a child that was just forked may hold it open too
        os.close(fd)


def sync(path: Path) -> None:
    with descriptor(path) as fd:
        _to_the_medium(fd)


def _to_the_medium(fd: int) -> None:
    """On macOS, fsync stops at the drive's cache. Not all its file systems offer more."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    os.fsync(fd)


def _mapped(file: IO[bytes]) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
