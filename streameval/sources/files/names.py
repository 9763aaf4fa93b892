"""What the name of a file says of its kinship with a log."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from streameval.sources.files.log import Log

_BACKUP = r"(~|[._-](bak|backup|orig|save|new|te?mp))$"
_NOT_FAMILY = re.compile(rf"{_BACKUP}|\.old$|[\d\W_]")


def may_continue(name: str, original: Path) -> bool:
    """app.log may go on under that name, or as app.log.1 or app-20260301.log."""
    return name.startswith(original.stem) and len(name) >= len(original.name)


def is_backup(name: str) -> bool:
    """Editors leave such names, and rotation does not."""
    return bool(re.search(_BACKUP, name))


def family(path: Path) -> tuple[Path, str]:
    """The same for a log and for all that rotation makes of it."""
    return path.parent, _NOT_FAMILY.sub("", path.name)


class Namesakes:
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
