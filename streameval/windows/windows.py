"""The windows of all models. They know the writer only by what it has committed."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import RLock

from streameval.config import Config
from streameval.config.patterns import EVERYTHING, Scope
from streameval.errors import no_such_model
from streameval.panes.series import Panes
from streameval.rules.alert_state import AlertState, Firing, RuleKey
from streameval.storage import stored_panes
from streameval.storage.grace import Clock
from streameval.storage.record import Backlog, Committed, ModelSnapshot, Record
from streameval.storage.store import Store
from streameval.storage.stored_settings import StoredSettings
from streameval.windows.model_windows import ModelWindows

_SAVED_AT_ONCE = 8 << 20  # commits wait for that many bytes of panes, or for those of one model
_NO_GENERATION = " "


def _load(model: ModelWindows, time: int) -> None:
    for series in model.series.values():
        series.total(model.now(time), model.settings.sketch_spec)


class Windows:
    """`lock` guards all of it, and is taken before the store's."""

    def __init__(
        self,
        store: Store,
        config: Config,
        clock: Clock,
        backlog: Backlog,
        committed: Callable[[], Committed],
    ) -> None:
        self.lock, self.config = RLock(), config
        self.models: dict[str, ModelWindows] = {}
        self._store, self._clock, self._backlog, self._committed = store, clock, backlog, committed
        self._followed_at = 0
        saved = store.notes("alerts", list[tuple[RuleKey, Firing]])
        self.alert_states = {name: AlertState(firing) for name, firing in saved.items()}

    def load(self, time: int) -> None:
        """Read the panes of every window, so that damage is found at the start. The changes since
        the last checkpoint are folded when the windows are first read."""
        with self.lock:
            self._open_live_generations(self._committed())
            with ThreadPoolExecutor(2, "load") as threads:  # half of the work needs no GIL
                deque(threads.map(partial(_load, time=time), self.models.values()), maxlen=0)

    @contextmanager
    def current(self, time: int) -> Iterator[None]:
        """Holds the lock, with every commit so far folded."""
        with self.lock:
            self.catch_up(time)
            yield

    def catch_up(self, time: int) -> None:
        with self.lock:
            self._follow(self._committed(), time)
            self._followed_at = time

    def chosen(self, model: str | None = None, scope: Scope = EVERYTHING) -> list[ModelWindows]:
        if model is None:
            return [self.models[name] for name in sorted(scope.among(self.models))]
        if model not in self.models:
            raise no_such_model(model, scope.among(self.models))
        return [self.models[model]]

    def configure(self, config: Config) -> None:
        self.config = config
        self.models = {
            name: model for name, model in self.models.items() if model.panes.key != _NO_GENERATION
        }
        for model in self.models.values():
            model.configure(config)

    def with_panes(
        self, name: str, snapshot: ModelSnapshot, panes: Panes, time: int
    ) -> ModelWindows:
        """A model's stored windows with more panes, saved in the open transaction. A checkpoint
        must have come first."""
        alert_state = self.alert_states.setdefault(name, AlertState())
        new = ModelWindows(name, snapshot, self.config, self._store, alert_state)
        new.grace = self.models[name].grace if name in self.models else 0
        new.panes.add(panes, snapshot.ranked)
        new.panes.write(new.panes.unsaved(new.now(time)), new.now(time))
        return new

    def adopt(self, models: Sequence[ModelWindows]) -> None:
        """Once that transaction has succeeded."""
        for model in models:
            model.panes.mark_saved()
            self.models[model.name] = model

    def forget(self, model: str) -> None:
        for by_model in (self.models, self.alert_states):
            by_model.pop(model, None)

    def checkpoint(self, time: int) -> None:
        """Save every commit so far in the panes."""
        with self.current(time):
            for _ in self.saving():
                pass

    def saving(self) -> Iterator[None]:
        """Save the changed panes, a few models in each step. Their rows of changes go with that."""
        names = deque(self.models)
        while names:
            with self.lock:
                time, committed = self._followed_at, self._committed().models
                group, size = {}, 0
                while names and size < _SAVED_AT_ONCE:
                    name = names.popleft()
                    model, snapshot = self.models.get(name), committed.get(name)
                    if model and snapshot and model.panes.key == snapshot.record.live:
                        rows = model.panes.unsaved(model.now(time))
                        if rows or model.folded or model.panes.has_changed:
                            group[model], size = rows, size + sum(len(row[-1]) for row in rows)
                self._save(group, time)
            yield

    def _save(self, group: Mapping[ModelWindows, list[stored_panes.Row]], time: int) -> None:
        if group:
            with self._store.transaction():
                for model, rows in group.items():
                    model.panes.write(rows, model.now(time))
                self._store.delete_recent(number for model in group for number in model.folded)
            for model in group:
                model.panes.mark_saved()
                model.folded.clear()

    def _open_live_generations(self, committed: Committed) -> dict[str, ModelSnapshot]:
        """See that every model has the windows of its live generation."""
        unseen = {
            name: self._unseen(name) for name in self.config.models if name not in committed.models
        }
        snapshots = {**unseen, **committed.models}
        for name, snapshot in snapshots.items():
            self.models[name] = self._of(name, snapshot)
        return snapshots

    def _follow(self, committed: Committed, time: int) -> None:
        snapshots = self._open_live_generations(committed)
        by_key = {model.panes.key: model for model in self.models.values()}
        for number, key, content in self._backlog.take(committed.number):
            if key in by_key:  # else a rebuild has replaced that generation
                by_key[key].unfolded.append((number, content))
        safe_time = self._clock.safe_time(time)
        for name, snapshot in snapshots.items():
            self.models[name].follow(snapshot, time, safe_time)

    def _of(self, name: str, snapshot: ModelSnapshot) -> ModelWindows:
        """Its windows so far; or, for another generation, those that are stored."""
        if (known := self.models.get(name)) and known.panes.key == snapshot.record.live:
            return known
        alert_state = self.alert_states.setdefault(name, AlertState())
        return ModelWindows(name, snapshot, self.config, self._store, alert_state)

    def _unseen(self, name: str) -> ModelSnapshot:
        """A model that is configured, but has had no event."""
        if (known := self.models.get(name)) and known.panes.key == _NO_GENERATION:
            return known.snapshot
        return ModelSnapshot(
            Record(_NO_GENERATION, StoredSettings.of(self.config, name)), 0, (), {}, []
        )
