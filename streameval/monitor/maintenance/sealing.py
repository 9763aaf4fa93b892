"""Moving recent events and ids out of SQLite into files, and merging the small files.

Each step writes and syncs a file, and only then records it in a transaction.
"""

from itertools import islice

import numpy as np
from msgspec.structs import replace

from streameval.events.days import DAY
from streameval.ingest.models import Model
from streameval.monitor.maintenance.context import Context
from streameval.panes.axes import LAST
from streameval.storage.event_log import EventLog, Piece, Sealed, StoredEventLog, chunks
from streameval.storage.events import Events
from streameval.storage.id_index import HALF, RECENT, IdIndex
from streameval.storage.id_runs import Run

UNSEALED_BYTES = 4 << 20
_UNSEALED_FOR = 60 * 10**6
_FOR_EACH_MODEL = 3 * 10**6  # many models wait longer, since even a small file is costly
_ROWS_OF_STORE = 2048  # of one kind and model, which bounds the time to start
_FILE_BYTES = 16 << 20
_MERGED = 4  # files at least
_FILES_A_STEP = 16


class Sealer:
    def __init__(self, context: Context, *, as_parquet: bool) -> None:
        self._context, self._as_parquet = context, as_parquet

    def seal(self, model: Model, limit: int, *, urgent: bool) -> bool:
        """Each method says whether it did anything. `limit` is that of all kept events."""
        if not ((event_log := model.event_log) and event_log.commits):
            return False
        longest_wait = max(_UNSEALED_FOR, _FOR_EACH_MODEL * len(self._context.models.all))
        old = abs(self._context.now() - event_log.commits[0].meta.first) >= longest_wait
        many = (
            event_log.unsealed_bytes >= UNSEALED_BYTES or len(event_log.commits) >= _ROWS_OF_STORE
        )
        if not (urgent or old or many):
            return False
        chosen = [
            *islice(chunks(iter(event_log.commits), *self._bounds(model, limit)), _FILES_A_STEP)
        ]
        new = [self._written(event_log, chunk) for chunk in chosen]
        numbers = [commit.number for commit in event_log.commits[: sum(map(len, chosen))]]
        self._record(
            model, replace(event_log.stored, files=(*event_log.stored.files, *new)), numbers
        )
        return True

    def merge_events(self, model: Model, limit: int) -> bool:
        """The newest files, once together they are twice the size of the first of them."""
        if not ((event_log := model.event_log) and len(files := event_log.stored.files) >= _MERGED):
            return False
        for start in range(max(len(files) - 8 * _MERGED, 0), len(files) - _MERGED + 1):
            if any(sealed.lost_at is not None for sealed in files[start:]):
                continue
            if sum(sealed.size for sealed in files[start:]) >= 2 * files[start].size:
                chunk = next(chunks(iter(files[start:]), *self._bounds(model, limit)))
                if len(chunk) == len(files) - start:
                    merged = *files[:start], self._written(event_log, chunk)
                    self._record(model, replace(event_log.stored, files=merged), [])
                    return True
        return False

    def wipe(self, model: Model, limit: int) -> bool:
        """Write the first file that holds erased events again, with those blank."""
        if not ((event_log := model.event_log) and event_log.stored.erased):
            return False
        positions, files = event_log.stored.erased_positions, [*event_log.stored.files]
        if event_log.commits and positions[-1] >= event_log.commits[0].meta.start:
            return self.seal(model, limit, urgent=True)
        wiped_until = LAST
        for place, sealed in enumerate(files):
            start, stop = sealed.meta.start, sealed.meta.stop
            first, end = positions.searchsorted([start, stop])
            if first < end and sealed.lost_at is None:
                erased = np.isin(np.arange(start, stop), positions[first:end])
                files[place] = self._file(event_log.whole([sealed], None).blanked(erased), start)
                wiped_until = stop
                break
        stored = event_log.stored.with_erased(positions[positions >= wiped_until])
        self._record(model, replace(stored, files=(*files,)), [])
        return True

    def write_ids(self, model: Model, *, urgent: bool) -> bool:
        index = model.writer.ids
        if not index.recent:
            return False
        horizon = self._context.horizon(model)
        many = index.unwritten >= RECENT or len(model.id_rows) >= _ROWS_OF_STORE
        if not (urgent or many or index.holds_expired(horizon)):
            return False
        with self._context.models.transaction() as models:  # commits wait, which keeps it simple
            model = models[model.name]
            self._context.store.delete_recent(model.id_rows)
            models[model.name] = replace(
                self._with(model, model.writer.ids.written(horizon)), id_rows=()
            )
        return True

    def merge_ids(self, model: Model, expired_share: float = HALF) -> bool:
        index = model.writer.ids
        if not index.stored.runs:
            return False
        if (runs := index.tidier_runs(self._context.horizon(model), expired_share)) is None:
            return False
        self.replace_runs(model, runs)
        return True

    def replace_runs(self, model: Model, runs: tuple[Run, ...]) -> None:
        self._context.models.update(
            model.name, lambda latest: self._with(latest, latest.writer.ids.with_runs(runs))
        )

    def _with(self, model: Model, index: IdIndex) -> Model:
        self._context.store.put("ids", model.record.live, index.stored)
        return replace(model, writer=replace(model.writer, ids=index))

    def _bounds(self, model: Model, limit: int) -> tuple[int, int]:
        """A file is trimmed whole, so it is a small part of the limit and of the time kept."""
        period = min(max(self._context.lifetime(model, "keep_events") // 10, 10**6), DAY)
        return min(_FILE_BYTES, limit // 16), period

    def _written(self, event_log: EventLog, chunk: list[Piece]) -> Sealed:
        return self._file(event_log.whole(chunk, None), chunk[0].meta.start)

    def _file(self, events: Events, start: int) -> Sealed:
        return Sealed.write(self._context.store.blocks, events, start, as_parquet=self._as_parquet)

    def _record(self, model: Model, stored: StoredEventLog, numbers: list[int]) -> None:
        with self._context.models.transaction() as models:
            if models[model.name].event_log:  # a commit may have given it up meanwhile
                self._context.store.delete_recent(numbers)
                models[model.name] = models[model.name].with_event_log(stored)
