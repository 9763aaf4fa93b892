"""Letting the oldest events go. They are first folded into the model's base, so that a rebuild
still counts them."""

import logging
from collections.abc import Iterable, Sequence
from heapq import merge

from msgspec.structs import replace

from streameval.config import Config
from streameval.errors import shown
from streameval.events.times import as_datetime
from streameval.ingest.models import Model
from streameval.monitor.maintenance.context import Context
from streameval.monitor.maintenance.rebuild import Draft
from streameval.storage import batches, stored_panes
from streameval.storage.block_store import DiskSpace
from streameval.storage.event_log import Sealed, StoredEventLog

log = logging.getLogger(__name__)

_ON_DISK, _IN_MEMORY = 10 << 30, 256 << 20
_ROWS_A_STEP = 1 << 21


def limit(config: Config, disk: DiskSpace | None) -> int:
    """Of the bytes of all kept events and their ids."""
    if disk is None:
        return min(config.limits.journal_bytes or _IN_MEMORY, _IN_MEMORY)
    return config.limits.journal_bytes or min(_ON_DISK, disk.total // 2)


def excess(events: int, ids: int, limit: int) -> int:
    """How many bytes of events must go, for them and the ids to fit. Some more go, so that it is
    seldom. Ids that a label_timeout holds may fill the limit alone, so some events always stay."""
    if events + ids <= limit:
        return 0
    share = 1 - 0.95 * limit / (events + ids)  # their ids go with them
    return max(min(round(share * events), events - limit // 8), 0)


def expired(context: Context, model: Model) -> int:
    """How many of its files are past keep_events. One from a wrong clock holds up none."""
    if not (model.event_log and (files := model.event_log.stored.files)):
        return 0
    until = context.safe_time - context.lifetime(model, "keep_events")
    if until < files[0].meta.last <= context.now():
        return 0
    return max((count for count, file in enumerate(files, 1) if file.meta.last <= until), default=0)


def oldest(models: Iterable[Model], size: int) -> dict[str, int]:
    """How many files of each model make up the oldest `size` bytes."""
    files = (
        [(file.meta.last, model.name, file.size) for file in model.event_log.stored.files]
        for model in models
        if model.event_log
    )
    counts: dict[str, int] = {}
    for _, name, taken in merge(*files):
        if size <= 0:
            break
        counts[name], size = counts.get(name, 0) + 1, size - taken
    return counts


def crowd_out(context: Context, name: str, count: int) -> None:
    """Give up the ids of a model's first `count` files, which are then to be trimmed for size."""
    with context.models.transaction() as models:
        if not (event_log := models[name].event_log):
            return
        gone = event_log.stored.files[count - 1].meta
        # Events that arrived together can lie in two files, and all keep their ids.
        rest = (piece.meta.first for piece in event_log.pieces if piece.meta.start >= gone.stop)
        until = max(min(gone.last, next(rest, context.now()) - 1), event_log.stored.crowded_out)
        stored = replace(event_log.stored, crowded_out=until)
        models[name] = models[name].with_event_log(stored)
    log.warning(
        "model %s: the events that came by %s are no longer kept, for limits.journal_bytes",
        shown(name),
        f"{as_datetime(gone.last):%Y-%m-%dT%H:%M:%SZ}",
    )


def trim(context: Context, model: Model, count: int) -> None:
    """The first `count` files, or as many as make one step."""
    event_log = model.event_log
    assert event_log
    draft = Draft(context, model, event_log.stored.base or context.store.new_key())
    gone: list[Sealed] = []
    for file in event_log.stored.files[:count]:
        gone.append(file)
        draft.step(event_log, file.meta.stop)
        if draft.is_large or file.meta.stop - event_log.stored.start >= _ROWS_A_STEP:
            break
    start = gone[-1].meta.stop
    with draft.saving(context.models.all[model.name].event_log or event_log) as models:
        if present := models[model.name].event_log:
            batches.lose(context.store, model.name, start)
            files = present.stored.files[len(gone) :]
            undos = tuple(undo for undo in present.stored.undos if undo.stop > start)
            stored = replace(present.stored, base=draft.key, start=start, files=files, undos=undos)
            models[model.name] = models[model.name].with_event_log(stored)


def begin_keeping(context: Context, names: Sequence[str]) -> None:
    """Start to keep these models' events. A copy of the live generation becomes the base."""
    store, windows = context.store, context.windows
    horizons = {name: context.horizon(context.models.all[name]) for name in names}
    windows.checkpoint(context.now())  # the bulk of the work, while commits go on
    with windows.lock, store.lock:
        windows.checkpoint(context.now())
        for name in names:
            with context.models.transaction() as models:
                model, base = models[name], store.new_key()
                writer = replace(model.writer, ids=model.writer.ids.written(horizons[name]))
                store.delete_recent(model.id_rows)
                writer.save(store, live := model.record.live)
                stored_panes.copy_notes(store, live, base)
                for axis, index in stored_panes.places(store, live):
                    stored_panes.copy(store, live, base, axis, index)
                model = replace(model, writer=writer, id_rows=())
                models[name] = model.with_event_log(StoredEventLog(base, number=store.number))
