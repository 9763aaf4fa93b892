"""Saving the trackers to the store, and bringing them back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from streameval.config import Config
from streameval.monitor.alerts import Firing, Judge, Subject
from streameval.monitor.axes import LAST
from streameval.monitor.changes import Changes
from streameval.monitor.layout import Layout
from streameval.monitor.store import Store
from streameval.monitor.tracker import Tracker
from streameval.report import Point


def save(store: Store, trackers: Sequence[Tracker], time: int, config: Config | None) -> None:
    with store.transaction():
        write(store, trackers, time)
        if config:
            _save_layouts(store, config)
    mark_saved(trackers)


def write(store: Store, trackers: Iterable[Tracker], time: int) -> None:
    """Inside a transaction. The trackers must hold the whole journal, which this empties."""
    for tracker in trackers:
        _save_panes(store, tracker, time)
    store.clear_journal()


def mark_saved(trackers: Iterable[Tracker]) -> None:
    for tracker in trackers:
        tracker.history.evict()
        for series in tracker.series.values():
            series.unsaved.clear()


def restore(store: Store, trackers: Mapping[str, Tracker], time: int) -> None:
    layouts = store.notes("layout", Layout)
    for name, firing in store.notes("alerts", list[tuple[Subject, Firing]]).items():
        trackers[name].judge = Judge(firing)
    for name, points in store.notes("days", dict[int, Point]).items():
        trackers[name].history.points = points
    for tracker in trackers.values():
        for key, series in tracker.series.items():
            if series is not tracker.history.series:
                stored = store.pane_indices(tracker.name, key)
                series.panes = {i: p for i in stored if (p := store.pane(tracker.name, key, i))}

    journal: defaultdict[str, list[Changes]] = defaultdict(list)
    for name, changes in store.journal():
        journal[name].append(changes)
    for name, parts in journal.items():
        tracker = trackers[name]
        # A window that is new in this configuration starts empty.
        new = tracker.series.keys() - {*layouts[name].axes, tracker.history.series.axis.key}
        tracker.fold(Changes.joined(parts), time, without=new)


def _save_panes(store: Store, tracker: Tracker, time: int) -> None:
    now, history = tracker.now(time), tracker.history
    tracker.expire(time)
    history.refresh(now)
    if history.series.unsaved:
        store.put("days", tracker.name, history.points)
    for key, series in tracker.series.items():
        store.drop_panes(tracker.name, key, before=series.axis.shown(now).start)
        for index, segments in series.unsaved.items():
            store.put_pane(tracker.name, key, index, series.panes[index], segments)


def _save_layouts(store: Store, config: Config) -> None:
    for name, old in store.notes("layout", Layout).items():
        new = Layout.of(config, name)
        store.put("layout", name, new)
        for key in old.axes.keys() - new.axes.keys():
            store.drop_panes(name, key, before=LAST)
