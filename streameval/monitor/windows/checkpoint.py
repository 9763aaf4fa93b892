"""Saving the windows to the store, and bringing them back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from streameval.config import Config
from streameval.monitor.alerts.judge import Firing, Judge, Subject
from streameval.monitor.axes import LAST
from streameval.monitor.changes import Changes
from streameval.monitor.storage.layout import Layout
from streameval.monitor.storage.store import Store
from streameval.monitor.windows.model_windows import ModelWindows
from streameval.report import Point


def save(store: Store, models: Sequence[ModelWindows], time: int, config: Config | None) -> None:
    with store.transaction():
        write(store, models, time)
        if config:
            _save_layouts(store, config)
    mark_saved(models)


def write(store: Store, models: Iterable[ModelWindows], time: int) -> None:
    """Inside a transaction. The windows must hold the whole journal, which this empties."""
    for model_windows in models:
        _save_panes(store, model_windows, time)
    store.clear_journal()


def mark_saved(models: Iterable[ModelWindows]) -> None:
    for model_windows in models:
        model_windows.history.evict()
        for series in model_windows.series.values():
            series.unsaved.clear()


def restore(store: Store, models: Mapping[str, ModelWindows], time: int) -> None:
    layouts = store.notes("layout", Layout)
    for name, firing in store.notes("alerts", list[tuple[Subject, Firing]]).items():
        models[name].judge = Judge(firing)
    for name, points in store.notes("days", dict[int, Point]).items():
        models[name].history.points = points
    for model_windows in models.values():
        for key, series in model_windows.series.items():
            if series is not model_windows.history.series:
                stored = store.pane_indices(model_windows.name, key)
                series.panes = {
                    i: p for i in stored if (p := store.pane(model_windows.name, key, i))
                }

    journal: defaultdict[str, list[Changes]] = defaultdict(list)
    for name, changes in store.journal():
        journal[name].append(changes)
    for name, parts in journal.items():
        model_windows = models[name]
        # A window that is new in this configuration starts empty.
        new = model_windows.series.keys() - {
            *layouts[name].axes,
            model_windows.history.series.axis.key,
        }
        model_windows.fold(Changes.joined(parts), time, without=new)


def _save_panes(store: Store, model_windows: ModelWindows, time: int) -> None:
    now, history = model_windows.now(time), model_windows.history
    model_windows.expire(time)
    history.refresh(now)
    if history.series.unsaved:
        store.put("days", model_windows.name, history.points)
    for key, series in model_windows.series.items():
        store.drop_panes(model_windows.name, key, before=series.axis.shown(now).start)
        for index, segments in series.unsaved.items():
            store.put_pane(model_windows.name, key, index, series.panes[index], segments)


def _save_layouts(store: Store, config: Config) -> None:
    for name, old in store.notes("layout", Layout).items():
        new = Layout.of(config, name)
        store.put("layout", name, new)
        for key in old.axes.keys() - new.axes.keys():
            store.drop_panes(name, key, before=LAST)
