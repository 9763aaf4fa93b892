"""Backups on a schedule. Each is a folder that is named by its time, and is whole by itself."""

import fcntl
import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from streameval.config.settings import Backup
from streameval.errors import StreamevalError
from streameval.events.times import as_datetime
from streameval.monitor.backup import copy_state
from streameval.monitor.engine import Engine
from streameval.render.exposition import Row
from streameval.storage import state_file
from streameval.storage.block_store import descriptor

log = logging.getLogger(__name__)

_NAME = "%Y-%m-%dT%H%M%SZ"
_RETRY_AFTER = timedelta(minutes=5)


class Backups:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._settings: Backup | None = None
        self._latest = self._due = self._now()

    def rows(self) -> Iterator[Row]:
        """Until there is a backup, the age is that of the schedule."""
        if settings := self._engine.config.backup:
            yield "backup_age_seconds", {}, (self._now() - self._latest).total_seconds()
            yield "backup_every_seconds", {}, settings.every.total_seconds()

    def step(self) -> None:
        """Make a backup if one is due. Those in the folder tell when, after a restart too."""
        settings, now = self._engine.config.backup, self._now()
        if settings != self._settings:
            self._settings, self._latest, self._due = settings, now, now
        if not settings or timedelta(0) < self._due - now <= settings.every:
            return
        try:
            settings.to.mkdir(parents=True, exist_ok=True)
            with descriptor(settings.to) as folder:
                with suppress(OSError):  # against another monitor; a network disk may have no locks
                    fcntl.flock(folder, fcntl.LOCK_EX)
                self._renew(settings, now)
        except (OSError, StreamevalError) as error:
            log.error("cannot make a backup: %s", error)
            self._due = self._now() + min(settings.every, _RETRY_AFTER)

    def _renew(self, settings: Backup, now: datetime) -> None:
        """Old ones go only once a new one is whole."""
        backups = _backups(settings.to)
        for time, path in [*backups.items()]:
            if (path / state_file.MARK).exists() or not (path / state_file.NAME).exists():
                shutil.rmtree(backups.pop(time))
        self._latest = max((time for time in backups if time <= now), default=self._latest)
        self._due = self._latest + settings.every
        if self._latest in backups and now < self._due:
            return
        target, earlier = settings.to / now.strftime(_NAME), backups.get(self._latest)
        for line in copy_state(self._engine.config.state_dir, target, earlier):
            log.warning("%s", line)
        self._latest, self._due = now, now + settings.every
        for path in [*backups.values()][: max(len(backups) + 1 - settings.keep, 0)]:
            (path / state_file.MARK).touch()  # so that half of it never passes for a backup
            shutil.rmtree(path)

    def _now(self) -> datetime:
        return as_datetime(self._engine.now()).replace(microsecond=0)


def _backups(folder: Path) -> dict[datetime, Path]:
    """Oldest first. One that a monitor has been started on is a state, and is left alone."""
    found = {}
    for path in sorted(folder.iterdir()):
        with suppress(ValueError):
            if path.is_dir() and not state_file.has_been_used(path):
                found[datetime.strptime(path.name, _NAME).replace(tzinfo=UTC)] = path
    return found
