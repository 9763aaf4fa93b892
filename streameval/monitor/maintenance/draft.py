"""A generation that takes in kept events, apart from the live one: a base, or a rebuild."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from streameval.ingest.model_writer import ModelWriter, Rules
from streameval.ingest.models import Model
from streameval.ingest.replay import Replay
from streameval.monitor.maintenance.context import Context
from streameval.panes.axes import LAST, Now
from streameval.panes.changes import Changes
from streameval.storage import grace
from streameval.storage.event_log import EventLog
from streameval.windows.generation_panes import GenerationPanes
from streameval.windows.model_windows import FOLD_ROWS

_UNSAVED_BYTES = 128 << 20


class Draft:
    """It goes on from whatever is stored under its key, at the start of the model's event log."""

    def __init__(self, context: Context, model: Model, key: str) -> None:
        assert model.event_log
        config, name = context.config, model.name
        self._context, self._model, self.key = context, model, key
        stored = ModelWriter.load(context.store, name, key)
        self.writer = stored.without_damaged_ids(model.record.id_lifetime)
        room = context.models.segment_room(config, context.models.all, but=name)
        rules = Rules(config, config.model(name), room)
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
        """Take in the next lot of events."""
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
