"""Opening the models of a stored state, which may be older than the rest of its folder."""

import logging

from streameval.errors import Damaged, StoreUnavailable, no_such_model
from streameval.ingest.models import Models
from streameval.ingest.rejections import Rejections
from streameval.monitor.maintenance import healing, unused
from streameval.monitor.migrations import upgrade
from streameval.storage import grace, state_file
from streameval.storage.block_store import BlockFolder
from streameval.storage.counters import Gap
from streameval.storage.store import Store

log = logging.getLogger(__name__)

_MEND = "send them again, and then run `streameval close-gap`"


def open_models(store: Store, now: int) -> Models:
    upgrade(store, now)
    healing.set_aside_records(store, now)
    models = Models(store)
    if isinstance(blocks := store.blocks, BlockFolder):
        _look_for_ids(models, blocks)
        cause = _cause_of_gap(store, blocks)
        if cause or _lacks_files(models, blocks):
            _rescue(blocks, blocks.names() - unused.files_in_use(store, models.all))
        if cause:
            _note_gap(models, cause, now)
    return models


def reset_stopped(store: Store, name: str, now: int) -> None:
    """Forget a model with no monitor running, and so with no configuration."""
    models = open_models(store, now)
    if name not in models.all:
        raise no_such_model(name, models.all)
    with models.transaction() as draft:
        models.forget(draft, name)
        Rejections(store).forget(name)
    while unused.drop_some(store, unused.generations(models)):
        pass
    store.blocks.sweep(unused.files_in_use(store, models.all))


def _look_for_ids(models: Models, blocks: BlockFolder) -> None:
    """Missing files of ids can be made again, but not if the kept events are all missing too."""
    present = blocks.names()
    missing = {name for model in models.all.values() for name in model.writer.ids.files} - present
    if missing and not present and _lacks_files(models, blocks):
        raise Damaged(
            f"{blocks.place(min(missing))} is missing: move or restore the state folder as a whole"
        )
    blocks.damaged |= missing


def _cause_of_gap(store: Store, blocks: BlockFolder) -> str | None:
    if store.names("backup"):
        return "the state was restored from a backup"
    if store.lacks_commits or blocks.last_commit() > store.number:
        return "the state's log was damaged or removed, or an older file took its place"
    return None


def _lacks_files(models: Models, blocks: BlockFolder) -> bool:
    """The state file may then be another monitor's."""
    event_logs = (model.event_log for model in models.all.values() if model.event_log)
    files = (sealed for event_log in event_logs for sealed in event_log.stored.files)
    return any(sealed.lost_at is None and not blocks.holds(sealed.file) for sealed in files)


def _note_gap(models: Models, cause: str, now: int) -> None:
    store = models.store
    gap = Gap(grace.last_ran(store, now, models.last_arrival), now, f"{cause}: {_MEND}")
    with models.transaction() as draft:
        for name, model in draft.items():
            draft[name] = model.with_record(gap=gap.merged_with(model.record.gap))
        store.put("gap", "", gap.merged_with(store.note("gap", "", Gap)))
        store.drop("backup", "")
        store.next_number()  # so that the folder acknowledges this state's commit
    log.error("%s", gap)


def _rescue(blocks: BlockFolder, names: set[str]) -> None:
    """Files that the state does not know would be swept away, and may hold the missing events."""
    if not names:
        return
    folder = blocks.path.with_name(state_file.UNKNOWN)
    try:
        folder.mkdir(exist_ok=True)
        for name in names:
            (blocks.path / name).rename(folder / name)
    except OSError as error:
        raise StoreUnavailable(f"cannot move files to {folder}: {error.strerror}") from None
    log.error("the files that the state does not know were moved to %s, and stay there", folder)
