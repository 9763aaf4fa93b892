"""An erasure, from its mark to the last trace.

One transaction marks the positions of the events, after which no reader sees them. That mark holds
no id, and is all that the rest needs, so a start after a kill goes on from it: the files are wiped,
the model is rebuilt, and what the old generation held is deleted.
"""

import time
from collections.abc import Iterator

import numpy as np

from streameval.errors import NotKept, StoreUnavailable, number_of
from streameval.events.times import as_datetime
from streameval.ingest.model_writer import ModelWriter
from streameval.ingest.models import Model
from streameval.monitor.erasure import quotes
from streameval.monitor.erasure.search import ErasureRequest, Search
from streameval.monitor.maintenance import healing
from streameval.monitor.maintenance.context import Context
from streameval.monitor.maintenance.schedule import Maintenance
from streameval.results import Erased
from streameval.rules import readings
from streameval.rules.alert_log import AlertLog
from streameval.rules.mutes import Mutes
from streameval.sketch.arrays import Ints
from streameval.storage import state_file

_PAUSE = 0.05  # seconds, while an export or a backup holds files that are to go


class Eraser:
    def __init__(
        self, context: Context, maintenance: Maintenance, log: AlertLog, mutes: Mutes
    ) -> None:
        self._context, self._maintenance, self._log, self._mutes = context, maintenance, log, mutes
        self._is_unfinished = bool(self._erasing())

    def erase(self, request: ErasureRequest, by: str | None, *, dry_run: bool) -> Erased:
        """Returns once no trace is left. It covers the events that had come when it began."""
        while True:
            self._require_nothing_set_aside()
            search = self._search(request)
            if dry_run:
                return search.summary
            with self._maintenance.lock:
                if not search.is_outdated(self._context.models.all):
                    self._begin(search, by)
                    break
        self._finish()
        self._require_nothing_set_aside()
        return search.summary

    def step(self) -> bool:
        """Of an erasure that has begun. Says whether anything was done. The caller holds the lock
        of maintenance, which does the rebuilds."""
        if not self._is_unfinished:
            return False
        context, maintenance, erasing = self._context, self._maintenance, self._erasing()
        if any(maintenance.sealer.wipe(model, maintenance.limit) for model in erasing):
            return True
        if any(model.record.stale for model in erasing) or not maintenance.sweep():
            return False
        for model in erasing:
            quotes.forget_segments(context, self._log, model.name)
        context.store.rewrite()
        with context.models.transaction() as models:
            for model in erasing:
                models[model.name] = models[model.name].with_record(is_erasing=False)
        self._is_unfinished = False
        return True

    def _erasing(self) -> list[Model]:
        return [model for model in self._context.models.all.values() if model.record.is_erasing]

    def _search(self, request: ErasureRequest) -> Search:
        context = self._context
        healing.set_aside_ids(context.models, context.models.all)
        with context.store.blocks.pinned():
            models = context.models.all
            names = request.scope.among(sorted({*models, *context.writer.rejections.names}))
            return Search(
                request, [request.model] if request.model else names, models, context.config
            )

    def _begin(self, search: Search, by: str | None) -> None:
        """All that needs the ids comes before the mark. It does no harm to do that again."""
        context, present = self._context, self._context.models.all
        found = {name: traces for name, traces in search.found.items() if name in present}
        for name, of_model in found.items():
            self._maintenance.interrupt(name)
            self._forget_ids(
                present[name], of_model.high_hashes, only_shared=name in search.borrowers
            )
        with context.windows.lock:  # so that no evaluation quotes an example that is about to go
            quotes.drop_examples(context, search.chosen)
            quotes.drop_waiting_ids(context, found, search.ids)
            quotes.reword_record(context, self._log, self._mutes, search)
        with context.models.transaction() as models:
            for name, of_model in found.items():
                if (event_log := models[name].event_log) and of_model.positions:
                    positions = np.append(event_log.stored.erased_positions, of_model.positions)
                    model = models[name].with_event_log(event_log.stored.with_erased(positions))
                    models[name] = model.with_record(stale=True, is_erasing=True)
        self._is_unfinished, now = True, as_datetime(context.now())
        entries = (readings.entry(name, "erase", text, now) for name, text in _told(search))
        self._log.record(entries, by)

    def _forget_ids(self, model: Model, highs: Ints, *, only_shared: bool) -> None:
        """An index also has the ids of events that are no longer kept."""
        context, sealer = self._context, self._maintenance.sealer
        if model.writer.ids.held(highs):
            sealer.write_ids(model, urgent=True)
            index = context.models.all[model.name].writer.ids
            sealer.replace_runs(model, index.runs_without(highs, only_shared=only_shared))
        if model.event_log and (key := model.event_log.stored.base):
            stored = ModelWriter.load(context.store, model.name, key)
            base = stored.without_damaged_ids(model.record.id_lifetime)
            base.ids = base.ids.with_runs(base.ids.runs_without(highs, only_shared=only_shared))
            with context.store.transaction():
                base.save(context.store, key)

    def _finish(self) -> None:
        """Help maintenance along until it is done."""
        try:
            while self._is_unfinished:
                for error in filter(None, (model.rebuild_error for model in self._erasing())):
                    raise StoreUnavailable(f"a model must be rebuilt, and {error}")
                has_worked = self._maintenance.maintain()
                with self._maintenance.lock:
                    has_worked |= self.step()
                time.sleep(0 if has_worked else _PAUSE)
        except StoreUnavailable as error:
            raise StoreUnavailable(f"the erasure has begun, but is not done: {error}") from None

    def _require_nothing_set_aside(self) -> None:
        if files := state_file.set_aside(self._context.store.path):
            raise NotKept(
                f"the state folder holds {', '.join(files[:3])}, which the monitor has set aside "
                "and cannot erase from: move such files out of it, and then erase again"
            )


def _told(search: Search) -> Iterator[tuple[str | None, str]]:
    """What the record of each model says of an erasure."""
    request, models = search.request, search.summary.models
    for name in models:
        count = search.found[name].events
        yield name, f"An erasure took {number_of(count, 'kept event')}."
    for name in search.borrowers:
        if search.found[name].positions:
            yield name, "An erasure took labels that another model had passed on."
    if not models:
        yield request.model or next(iter(request.scope.patterns), None), "An erasure found nothing."
