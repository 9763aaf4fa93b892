"""Finding damaged files before they are needed, and setting those of kept events aside."""

import logging
from contextlib import suppress

from streameval.errors import Damaged, shown
from streameval.ingest.models import Model
from streameval.monitor.maintenance.context import Context
from streameval.storage.block_store import BlockFolder, File
from streameval.storage.event_log import Sealed, StoredEventLog

log = logging.getLogger(__name__)

_PER_BYTE = 8  # microseconds of rest, so that 10 GiB are read once a day
_LEAST_BYTES = 1 << 16  # that a file counts for
_CREDIT = 600 * 10**6  # the rest that can be saved up, which is also what a start has


class Inspector:
    def __init__(self, context: Context) -> None:
        self._context, self._blocks = context, context.store.blocks
        self._unchecked: set[File] = set()  # in this round
        self._rested_at = 0
        for model in context.models.all.values():
            self._look_for_files(model)

    def verify_some(self) -> None:
        """Read the files that are next in turn. The block store notes those that fail."""
        now = self._context.now()
        if self._rested_at > now + _CREDIT:  # the clock has gone back
            self._rested_at = now
        if self._rested_at > now or not isinstance(self._blocks, BlockFolder):
            return
        in_use = {file for model in self._context.models.all.values() for file in _files(model)}
        self._unchecked = (self._unchecked & in_use) or in_use
        self._rested_at = max(self._rested_at, now - _CREDIT)
        while self._unchecked and self._rested_at <= now:
            file = self._unchecked.pop()
            self._rested_at += max(file.size, _LEAST_BYTES) * _PER_BYTE
            with suppress(Damaged):
                self._blocks.verify(file)

    def settle(self, model: Model) -> bool:
        """Record the files of events that have failed or been put back. Says if there were any."""
        if not (model.event_log and self._blocks.damaged):
            return False
        if any(sealed.lost_at is None for sealed in self._suspects(model)):
            self._look_for_files(model)  # they seldom go missing alone
        lost, found = [], []
        for sealed in self._suspects(model):
            if self._is_sound(sealed.file):
                if sealed.lost_at is None:
                    self._blocks.damaged.discard(sealed.file.name)
                else:
                    found.append(sealed)
            elif sealed.lost_at is None:
                lost.append(sealed)
        if lost or found:
            self._record(model.name, model.event_log.stored, lost, found)
        return bool(lost or found)

    def _record(
        self, name: str, event_log: StoredEventLog, lost: list[Sealed], found: list[Sealed]
    ) -> None:
        marks: dict[str, int | None] = {sealed.file.name: None for sealed in found}
        marks |= {sealed.file.name: self._context.now() for sealed in lost}
        with self._context.models.transaction() as models:
            if models[name].event_log:  # a commit may have ended the keeping meanwhile
                model = models[name].with_event_log(event_log.with_losses(marks))
                models[name] = model.with_record(stale=True) if found else model
        for sealed in lost:
            log.error("model %s: a file is set aside. In a rebuild, %s", shown(name), sealed.gap)
        for sealed in found:
            log.info("model %s: %s is back", shown(name), self._blocks.place(sealed.file.name))

    def _suspects(self, model: Model) -> list[Sealed]:
        files = model.event_log.stored.files if model.event_log else ()
        return [sealed for sealed in files if sealed.file.name in self._blocks.damaged]

    def _look_for_files(self, model: Model) -> None:
        """Those that are not there become suspects, and those on record as lost stay so."""
        if isinstance(self._blocks, BlockFolder) and model.event_log:
            for sealed in model.event_log.stored.files:
                if sealed.lost_at is not None or not self._blocks.holds(sealed.file):
                    self._blocks.damaged.add(sealed.file.name)

    def _is_sound(self, file: File) -> bool:
        """One that is there and is not sound is set aside. One of another size may be a copy that
        is still being put back, and is left alone."""
        if not (isinstance(self._blocks, BlockFolder) and self._blocks.holds(file)):
            return False
        try:
            self._blocks.verify(file)
        except Damaged:
            self._blocks.set_aside(file)
            return False
        return True


def _files(model: Model) -> list[File]:
    sealed = model.event_log.stored.files if model.event_log else ()
    runs = model.writer.ids.stored.runs
    return [*(piece.file for piece in sealed if piece.lost_at is None), *(run.file for run in runs)]
