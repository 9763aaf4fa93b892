"""Looking for logs, by pattern and by the names that rotation gives them."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from glob import iglob
from pathlib import Path
from typing import NamedTuple

from streameval.sources.files.log import Log
from streameval.sources.files.position import Identity, Position, identity


class Sighting(NamedTuple):
    pattern: str
    path: str
    status: os.stat_result

    @property
    def size(self) -> int:
        return self.status.st_size

    def holds(self, position: Position) -> bool:
        with suppress(OSError), Path(self.path).open("rb") as file:
            return position.is_in(file.fileno())
        return False


Sightings = dict[Identity, Sighting]


def matching(patterns: Iterable[str]) -> Sightings:
    return _files((each, path) for each in patterns for path in iglob(each, recursive=True))  # noqa: PTH207


def inside(folder: Path, pattern: str) -> Sightings:
    with suppress(OSError):
        return _files((pattern, str(path)) for path in folder.iterdir())
    return {}


def obstacle(pattern: str) -> str | None:
    """A pattern matches nothing, and says nothing, if its folder cannot be listed."""
    folder = Path(re.split(r"[*?\[]", pattern)[0] + "_").parent
    if Path(pattern).is_dir():
        return f"{pattern} is a folder: give a pattern like {pattern}/*.ndjson"
    try:
        os.scandir(folder).close()
    except OSError as error:
        return f"cannot list {folder}: {error.strerror}"
    return None


def is_copy(name: str, fd: int, size: int, original: Log) -> bool:
    """A rotated copy may stop short of what was read; a file in the original's place may not."""
    whole = size >= original.position.offset or len(name) > len(original.path.name)
    return whole and original.position.begins_like(fd, size)


def copies(lost: Sequence[Log]) -> Sightings:
    """The longest copy beside each of these logs, whether or not a pattern matches it."""
    namesakes, longest = Namesakes(lost), dict[Log, Sighting]()
    for folder, pattern in {log.path.parent: log.position.pattern for log in lost}.items():
        for key, seen in sorted(inside(folder, pattern).items(), key=lambda each: each[1].size):
            path = Path(seen.path)
            for log in namesakes.of(path.name):
                if key != log.position.identity and log.path.parent == folder:
                    with suppress(OSError), path.open("rb") as file:
                        if is_copy(path.name, file.fileno(), seen.size, log):
                            longest[log] = seen
    return {identity(seen.status): seen for seen in longest.values()}


def _may_continue(name: str, original: Path) -> bool:
    """app.log may go on under that name, or as app.log.1 or app-20260301.log."""
    return name.startswith(original.stem) and len(name) >= len(original.name)


class Namesakes:
    """Finds the logs that a file may be a copy of, without a pass over all of them."""

    def __init__(self, logs: Iterable[Log]) -> None:
        self._by_stem: dict[str, list[Log]] = {}
        for log in logs:
            self._by_stem.setdefault(log.path.stem, []).append(log)

    def of(self, name: str) -> Iterator[Log]:
        for end in range(len(name), 0, -1):
            logs = self._by_stem.get(name[:end], ())
            yield from (log for log in logs if _may_continue(name, log.path))

    def is_rotated(self, name: str) -> bool:
        return any(len(log.path.name) < len(name) for log in self.of(name))


def _files(paths: Iterable[tuple[str, str]]) -> Sightings:
    found: Sightings = {}
    for pattern, path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116
                found.setdefault(identity(status), Sighting(pattern, path, status))
    return found
