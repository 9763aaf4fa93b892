"""Finding, and deleting, the generations and files that nothing uses any more."""

from collections.abc import Mapping

from streameval.ingest.models import Model, Models
from streameval.storage import stored_panes
from streameval.storage.block_store import DAMAGED, File
from streameval.storage.id_index import StoredIds
from streameval.storage.store import Store


def generations(models: Models) -> set[str]:
    with models.store.lock:
        used = {key for model in models.all.values() for key in model.record.generations}
        return models.store.names("tally") - used


def drop_some(store: Store, keys: set[str]) -> bool:
    """One short step for each of these generations. Says whether there were any."""
    for key in keys:
        with store.transaction():
            stored_panes.drop_some(store, key)
    return bool(keys)


def id_files(store: Store, models: Mapping[str, Model]) -> set[File]:
    """Of the live generations and the bases."""
    indexes = [model.writer.ids.stored for model in models.values()]
    for model in models.values():
        if model.event_log and (base := model.event_log.stored.base):
            indexes.append(store.note("ids", base, StoredIds) or StoredIds())
    return {run.file for index in indexes for run in index.runs}


def files_in_use(store: Store, models: Mapping[str, Model]) -> set[str]:
    names = {file.name for file in id_files(store, models)}
    for model in models.values():
        for sealed in model.event_log.stored.files if model.event_log else ():
            names |= {sealed.file.name, sealed.file.name + DAMAGED}
    return names
