"""Looks for logs and for their copies. What could not be looked at is kept apart from what is
not there."""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from streameval.sources.files.log import Log
from streameval.sources.files.position import Identity, Position, identity

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_ESCAPED = re.compile(r"\[([*?\[])\]")

_BACKUP = r"(~|[._-](bak|backup|orig|save|new|te?mp))$"
_NOT_FAMILY = re.compile(rf"{_BACKUP}|\.old$|[\d\W_]")


class FoundFile(NamedTuple):
    pattern: str
    path: str
    status: os.stat_result

    @property
    def size(self) -> int:
        return self.status.st_size

    def holds(self, position: Position) -> bool:
        with Path(self.path).open("rb") as file:
            return position.is_in(file.fileno())


FoundFiles = dict[Identity, FoundFile]


class Listing:
    """One look at the file system. Python's own glob would pass over errors in silence."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.errors: dict[str, str] = {}  # by path: what may hide a log, or a part of one
        self.mistakes: list[str] = []  # why a pattern can match nothing
        self.found: FoundFiles = {}
        self._folders: dict[tuple[Path, str], FoundFiles] = {}
        self._unseen: dict[str, str] = {}  # errors beside the logs, which matter only to kin
        for pattern in patterns:
            self.found = self._files(pattern, self._matches(pattern), self.errors) | self.found

    def inside(self, folder: Path, pattern: str) -> FoundFiles:
        if (folder, pattern) not in self._folders:
            paths = [entry.path for entry in self._entries(str(folder))]
            self._folders[folder, pattern] = self._files(pattern, paths, self._unseen)
        return self._folders[folder, pattern]

    def may_hide(self, log: Log) -> bool:
        """Whether an error may be why a log, or a copy of it, was not seen inside its folder."""
        kin = {
            path: error
            for path, error in self._unseen.items()
            if Path(path).parent == log.path.parent and may_continue(Path(path).name, log.path)
        }
        self.errors |= kin
        return bool(kin) or any(log.path.is_relative_to(path) for path in self.errors)

    def copies(self, lost: Sequence[Log]) -> FoundFiles:
        """The longest copy beside each of these logs, whether or not a pattern matches it."""
        by_name, longest = LogsByName(lost), dict[Log, FoundFile]()
        for folder, pattern in {log.path.parent: log.position.pattern for log in lost}.items():
            beside = self.inside(folder, pattern).items()
            for key, seen in sorted(beside, key=lambda key_and_seen: key_and_seen[1].size):
                path = Path(seen.path)
                for log in by_name.of(path.name):
                    if key != log.position.identity and log.path.parent == folder:
                        with _noting(self.errors, "read", seen.path), path.open("rb") as file:
                            if is_copy(path.name, file.fileno(), seen.size, log):
                                longest[log] = seen
        return {identity(seen.status): seen for seen in longest.values()}

    def _matches(self, pattern: str) -> list[str]:
        folder, *parts = Path(pattern).parts
        while len(parts) > 1 and (name := _literal(parts[0])):
            folder, parts = _join(folder, name), parts[1:]
        if os.path.isdir(path := _ESCAPED.sub(r"\1", pattern)):  # noqa: PTH112
            self.mistakes.append(f"{path} is a folder: give a pattern like {path}/*.ndjson")
        try:
            os.scandir(folder).close()
        except OSError as error:
            self.mistakes.append(f"cannot list {folder}: {error.strerror}")
        return list(self._walk(folder, [*parts, "*"] if parts[-1:] == ["**"] else parts))

    def _walk(self, path: str, parts: Sequence[str]) -> Iterator[str]:
        if not parts:
            yield path
        elif name := _literal(part := parts[0]):
            yield from self._walk(_join(path, name), parts[1:])
        else:
            if part == "**":
                yield from self._walk(path, parts[1:])
            as_written = part.replace("[", "[[]")  # brackets are common in real names
            for entry in self._entries(path):
                if entry.name.startswith(".") and not part.startswith("."):
                    continue
                if part == "**":
                    with _noting(self.errors, "read", entry.path):
                        yield from self._walk(entry.path, parts) if entry.is_dir() else ()
                elif fnmatchcase(entry.name, part) or fnmatchcase(entry.name, as_written):
                    yield from self._walk(entry.path, parts[1:])

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        with _noting(self.errors, "list", folder), os.scandir(folder) as entries:
            return list(entries)
        return []

    def _files(self, pattern: str, paths: Iterable[str], errors: dict[str, str]) -> FoundFiles:
        found: FoundFiles = {}
        for path in paths:
            with _noting(errors, "read", path):
                if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116
                    found.setdefault(identity(status), FoundFile(pattern, path, status))
        return found


def is_copy(name: str, fd: int, size: int, original: Log) -> bool:
    """A rotated copy may stop short of what was read; a file in the original's place may not."""
    whole = size >= original.position.offset or len(name) > len(original.path.name)
    return whole and original.position.begins_like(fd, size)


@contextmanager
def _noting(errors: dict[str, str], verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _ABSENT:
            errors[path] = f"cannot {verb} {path}: {error.strerror}"


def _literal(part: str) -> str | None:
    """The one name that a part of a pattern stands for, if it has no wildcard."""
    return None if re.search(r"[*?\[]", _ESCAPED.sub("", part)) else _ESCAPED.sub(r"\1", part)


def _join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def may_continue(name: str, original: Path) -> bool:
    """app.log may go on under that name, or as app.log.1 or app-20260301.log."""
    return name.startswith(original.stem) and len(name) >= len(original.name)


def is_backup(name: str) -> bool:
    """Editors leave such names, and rotation does not."""
    return bool(re.search(_BACKUP, name))


def family(path: Path) -> tuple[Path, str]:
    """The same for a log and for all that rotation makes of it."""
    return path.parent, _NOT_FAMILY.sub("", path.name)


class LogsByName:
    """Finds the logs that a file may be a copy of, without a pass over all of them."""

    def __init__(self, logs: Iterable[Log]) -> None:
        self._by_stem: dict[str, list[Log]] = {}
        for log in logs:
            self._by_stem.setdefault(log.path.stem, []).append(log)

    def of(self, name: str) -> Iterator[Log]:
        for end in range(len(name), 0, -1):
            logs = self._by_stem.get(name[:end], ())
            yield from (log for log in logs if may_continue(name, log.path))

    def is_rotated(self, name: str) -> bool:
        return any(len(log.path.name) < len(name) for log in self.of(name))
