"""Making a model again from its base and its kept events, while the live generation goes on."""

import logging
from collections.abc import Iterator

from msgspec.structs import replace

from streameval.errors import Damaged, NotKept, shown
from streameval.monitor.maintenance.context import Context
from streameval.monitor.maintenance.draft import Draft
from streameval.storage import stored_panes
from streameval.storage.block_store import FOLDER
from streameval.storage.event_log import EventLog
from streameval.storage.stored_settings import StoredSettings

log = logging.getLogger(__name__)

_LAST_ROWS = 50_000  # commits wait while so many are replayed
_ROUNDS = 8  # of catching up, after which they wait for however many are left


class Rebuild:
    """Nothing counts until the last step, so one that is given up or killed just starts again."""

    def __init__(self, context: Context, name: str) -> None:
        self._context, self.name, self.key = context, name, context.store.new_key()
        self._draft: Draft | None = None
        self._steps = self._work()

    @property
    def files(self) -> list[str]:
        return self._draft.writer.ids.files if self._draft else []

    def step(self) -> bool:
        """Says whether there are more."""
        return next(self._steps, False)

    @property
    def _event_log(self) -> EventLog:
        if not (event_log := self._context.models.all[self.name].event_log):
            raise NotKept
        return event_log

    def _work(self) -> Iterator[bool]:
        context, store = self._context, self._context.store
        if self._event_log.is_mostly_lost:  # the results would lose more than they keep
            raise Damaged(
                "most of its kept events are lost, so an undo or a new meaning of the scores "
                f"cannot be applied: copy their files back into {FOLDER}/, or reset the model"
            )
        log.info("model %s: rebuilding from its kept events", shown(self.name))
        if base := self._event_log.stored.base:
            with store.transaction():
                stored_panes.copy_notes(store, base, self.key)
            for axis, index in stored_panes.places(store, base):
                with store.transaction():
                    stored_panes.copy(store, base, self.key, axis, index)
                yield True
        self._draft = draft = Draft(context, context.models.all[self.name], self.key)
        for _ in range(_ROUNDS):
            stop = self._event_log.stop
            while draft.replay.position < stop:
                draft.step(self._event_log)
                if draft.is_large:
                    self._save(draft)
                yield True
            self._save(draft)
            if self._event_log.stop - draft.replay.position <= _LAST_ROWS:
                break
        self._take_over(draft)
        log.info("model %s: rebuilt", shown(self.name))

    def _save(self, draft: Draft) -> None:
        with draft.saving(self._event_log):
            pass

    def _take_over(self, draft: Draft) -> None:
        """The windows see the new key, load its panes, and fold these last changes into them."""
        context, writer = self._context, draft.writer
        with context.models.transaction() as models:
            old, event_log = models[self.name], self._event_log
            new = replace(old, writer=writer, id_rows=(), halted=None).noting(
                live=self.key,
                stored_settings=StoredSettings.of(context.config, self.name),
                stale=False,
            )
            for _, entered in draft.replay.advance(event_log):
                context.models.add_changes([self.key], entered.changes, (0, len(entered.rows)))
            writer.ids = writer.ids.written(draft.replay.expiry(event_log))
            writer.save(context.store, self.key)
            timed_out = context.writer.expiry(old, context.now()).timed_out
            before, after = old.totals(timed_out), writer.totals(timed_out)
            carried = {name: max(before[name] - after[name], 0) for name in after}
            stored = event_log.stored.rebuilt(context.now(), draft.replay.timeout)
            models[self.name] = new.with_event_log(stored).noting(carried=carried)
