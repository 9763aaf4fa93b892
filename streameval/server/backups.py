"""Backups on a schedule. Each is a folder that is named by its time and its monitor."""

import logging
import secrets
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

log = logging.getLogger(__name__)

_TIME = "%Y-%m-%dT%H%M%SZ"
_RETRY_AFTER = timedelta(minutes=5)


class Backups:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._due = self._now()
        self._settings: Backup | None = None
        # The name of this state's backups, which a copy of it does not keep, and the time of the
        # latest. Until there is one, that is when the first was due: a restart hides no fault.
        stored = engine.notes("backed up", datetime)
        self._name = next(iter(stored), None) or secrets.token_hex(4)
        self._latest = stored.get(self._name) if engine.config.backup else None

    def rows(self) -> Iterator[Row]:
        if (settings := self._engine.config.backup) and self._latest:
            yield "backup_age_seconds", {}, (self._now() - self._latest).total_seconds()
            yield "backup_every_seconds", {}, settings.every.total_seconds()

    def step(self) -> None:
        """Make a backup if one is due. Those in the folder tell when, after a restart too."""
        settings, now = self._engine.config.backup, self._now()
        if settings != self._settings:
            self._settings, self._due = settings, now
        if not settings or timedelta(0) < self._due - now <= settings.every:
            return
        if not self._latest:
            self._note(now)
        try:
            settings.to.mkdir(parents=True, exist_ok=True)
            self._renew(settings, now)
        except (OSError, StreamevalError) as error:
            cause = getattr(error, "strerror", None) or error
            log.error("cannot make a backup in %s: %s", settings.to, cause)
            self._due = self._now() + min(settings.every, _RETRY_AFTER)

    def _renew(self, settings: Backup, now: datetime) -> None:
        """Old ones go only once a new one is whole."""
        pattern, backups = f"{_TIME}-{self._name}", {}
        for time, path in _named(settings.to, pattern):
            if (path / state_file.MARK).exists() or not any(path.iterdir()):
                _delete(path)
            elif time <= now and (path / state_file.NAME).exists():
                backups[time] = path
        latest = max(backups, default=None)
        if not latest or now - latest >= settings.every:
            target = settings.to / now.strftime(pattern)
            earlier = backups[latest] if latest else None
            for line in copy_state(self._engine.config.state_dir, target, earlier):
                log.warning("%s", line)
            backups[latest := now] = target
        self._note(latest)
        self._due = latest + settings.every
        for path in [*backups.values()][: -settings.keep]:
            _delete(path)

    def _note(self, latest: datetime) -> None:
        self._latest = latest
        with self._engine.alert_log.together():
            self._engine.alert_log.put("backed up", self._name, latest)

    def _now(self) -> datetime:
        return as_datetime(self._engine.now()).replace(microsecond=0)


def _named(folder: Path, pattern: str) -> list[tuple[datetime, Path]]:
    """The folders with such a name, oldest first. One that a monitor has been started on is a
    state, and a link leads to something that a person has put by. Both are left alone."""
    found = []
    for path in sorted(folder.iterdir()):
        with suppress(ValueError):
            time = datetime.strptime(path.name, pattern).replace(tzinfo=UTC)
            if path.is_dir() and not (path.is_symlink() or state_file.has_been_used(path)):
                found.append((time, path))
    return found


def _delete(backup: Path) -> None:
    """One that cannot be deleted holds up no other."""
    try:
        (backup / state_file.MARK).touch()
        (backup / state_file.NAME).unlink(missing_ok=True)  # so that half of it is never a backup
        shutil.rmtree(backup)
    except OSError as error:
        log.error("cannot delete the old backup %s: %s", backup, error.strerror)
