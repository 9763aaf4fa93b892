"""Making a model again from its base and its kept events, while the live generation goes on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from streameval.errors import Damaged, NotKept, shown
from streameval.ingest.model_writer import EntryRules, ModelWriter
from streameval.ingest.models import Model
from streameval.ingest.replay import Replay
from streameval.monitor.maintenance.context import Context
from streameval.panes.axes import LAST, Now
from streameval.panes.changes import Changes
from streameval.storage import grace, stored_panes
from streameval.storage.block_store import FOLDER
from streameval.storage.event_log import EventLog
from streameval.storage.stored_settings import StoredSettings
from streameval.windows.generation_panes import GenerationPanes
from streameval.windows.model_windows import FOLD_ROWS

_UNSAVED_BYTES = 128 << 20
log = logging.getLogger(__name__)
_LAST_ROWS = 50_000  # commits wait while so many are replayed
_ROUNDS = 8  # of catching up, after which they wait for however many are left


class Draft:
    """It goes on from whatever is stored under its key, at the start of the model's event log."""

    def __init__(self, context: Context, model: Model, key: str) -> None:
        assert model.event_log
        config, name = context.config, model.name
        self._context, self._model, self.key = context, model, key
        stored = ModelWriter.load(context.store, name, key)
        self.writer = stored.without_damaged_ids(model.record.id_lifetime)
        room = context.models.segment_room(config, context.models.all, but=name)
        rules = EntryRules(config, config.model(name), room)
        self.replay = Replay(
            self.writer, model.event_log.stored.start, rules, context.horizon(model)
        )
        settings = replace(rules.settings, splits=model.record.splits)
        self._panes = GenerationPanes(context.store, name, key, settings, config.timezone)
        self._unfolded: list[Changes] = []

    @property
    def is_large(self) -> bool:
        """Whether the days that it holds in memory are due to be saved."""
        panes = self._panes.history.series.panes.values()
        return sum(pane.summaries.size for pane in panes) >= _UNSAVED_BYTES

    def step(self, event_log: EventLog, stop: int = LAST) -> None:
        """Take in the next chunk of events."""
        for _, entered in self.replay.advance(event_log, stop):
            self._unfolded.append(entered.changes)
            break
        if sum(changes.bulk for changes in self._unfolded) >= FOLD_ROWS:
            self._fold(self._now())

    @contextmanager
    def saving(self, event_log: EventLog) -> Iterator[dict[str, Model]]:
        """A transaction that saves the draft, together with whatever is done inside."""
        self._fold(now := self._now())
        rows = self._panes.unsaved(now)
        self.writer.ids = self.writer.ids.tidied(self.replay.expiry(event_log))
        models = self._context.models
        with models.transaction() as draft:
            self.writer.save(models.store, self.key)
            self._panes.write(rows, now)
            yield draft
        self._panes.mark_saved()

    def _fold(self, now: Now) -> None:
        if parts := [changes for changes in self._unfolded if len(changes.scores)]:
            self._panes.fold(Changes.joined(parts), now)
        self._unfolded.clear()

    def _now(self) -> Now:
        context, record = self._context, self._model.record
        time = context.now()
        longer = grace.for_days(
            record.stored_settings.lifetimes, record.former, time, context.safe_time
        )
        return Now(time, self.writer.counters.ranked, longer)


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
            new = replace(old, writer=writer, id_rows=(), rebuild_error=None).with_record(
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
            models[self.name] = new.with_event_log(stored).with_record(carried=carried)
