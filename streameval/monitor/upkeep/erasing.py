"""Forgetting a model, and finding the builds and files that nothing uses any more."""

from collections.abc import Mapping

from streameval.errors import NotFound, shown, suggestion
from streameval.monitor.storage import stored_panes
from streameval.monitor.storage.ids import StoredIds
from streameval.monitor.storage.store import Store
from streameval.monitor.write.models import Model, Models
from streameval.monitor.write.rejections import Rejections
from streameval.monitor.write.upgrade import upgrade


def reset_stopped(store: Store, name: str, now: int) -> None:
    """With no monitor running, and so with no configuration."""
    upgrade(store, now)
    models = Models(store)
    if name not in models.all:
        raise NotFound(f"there is no model {shown(name)}; {suggestion(name, models.all)}")
    with models.transaction() as draft:
        models.forget(draft, name)
        Rejections(store).forget(name)
    while drop_some(store, unused_builds(models)):
        pass
    store.shelf.sweep(files_in_use(store, models.all))


def unused_builds(models: Models) -> set[str]:
    with models.store.lock:
        used = {key for each in models.all.values() for key in each.record.builds}
        return models.store.names("tally") - used


def drop_some(store: Store, keys: set[str]) -> bool:
    """One short step for each of these builds. Says whether there were any."""
    for key in keys:
        with store.transaction():
            stored_panes.drop_some(store, key)
    return bool(keys)


def files_in_use(store: Store, models: Mapping[str, Model]) -> set[str]:
    files = set[str]()
    for model in models.values():
        files.update(model.writer.ids.files)
        if journal := model.journal:
            files.update(each.file.name for each in journal.stored.files)
            bases = store.notes("ids", StoredIds, key) if (key := journal.stored.base) else {}
            files.update(run.file.name for each in bases.values() for run in each.runs)
    return files
