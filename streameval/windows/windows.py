"""The windows of all models. They know the writer only by what it has committed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from threading import RLock

from streameval.config import Config
from streameval.errors import NotFound, shown, suggestion
from streameval.panes.series import Panes
from streameval.rules.alert_state import Firing, Judge, Subject
from streameval.storage import stored_panes
from streameval.storage.backlog import Backlog
from streameval.storage.grace import Clock
from streameval.storage.record import Committed, Record, Standing
from streameval.storage.store import Store
from streameval.storage.stored_settings import Layout
from streameval.windows.model_windows import ModelWindows

_SAVED_AT_ONCE = 8 << 20  # commits wait for that many bytes of panes, or for those of one model
_NO_BUILD = " "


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
        saved = store.notes("alerts", list[tuple[Subject, Firing]])
        self.judges = {name: Judge(firing) for name, firing in saved.items()}

    def load(self) -> None:
        """Read the stored panes, so that damage is found before any event is taken. The changes
        since the last checkpoint are folded when the windows are first read."""
        with self.lock:
            self._meet(self._committed())

    @contextmanager
    def current(self, time: int) -> Iterator[None]:
        """Holds the lock, with every commit so far folded."""
        with self.lock:
            self._follow(self._committed(), time)
            yield

    def chosen(self, model: str | None = None) -> list[ModelWindows]:
        if model is None:
            return [self.models[name] for name in sorted(self.models)]
        if model not in self.models:
            raise NotFound(f"there is no model {shown(model)}; {suggestion(model, self.models)}")
        return [self.models[model]]

    def in_turn(self, models: Iterable[ModelWindows]) -> Iterator[ModelWindows]:
        """A commit under way ends first: two threads at once take longer than one after another."""
        for each in models:
            with self._store.lock:
                pass
            yield each

    def configure(self, config: Config) -> None:
        self.config = config
        self.models = {n: each for n, each in self.models.items() if each.panes.key != _NO_BUILD}
        for each in self.models.values():
            each.configure(config)

    def with_panes(self, name: str, standing: Standing, panes: Panes, time: int) -> ModelWindows:
        """A copy of a model's windows with more panes, saved in the open transaction."""
        new = copy(self._of(name, standing))
        new.panes = new.panes.with_panes(panes, standing.ranked - new.panes.ranked)
        new.standing, new.folded = standing, []
        new.panes.write(new.panes.unsaved(new.now(time)), new.now(time))
        self._store.settle(self.models[name].folded if name in self.models else ())
        return new

    def adopt(self, models: Sequence[ModelWindows]) -> None:
        """Once that transaction has succeeded."""
        for each in models:
            each.panes.mark_saved()
            self.models[each.name] = each

    def forget(self, model: str) -> None:
        for each in (self.models, self.judges):
            each.pop(model, None)

    def checkpoint(self, time: int) -> None:
        """Save the changed panes, a few models at a time. Their rows of changes go with that."""
        with self.current(time):
            group, size = {}, 0
            for each in self.in_turn(self.models.values()):
                rows = each.panes.unsaved(each.now(time))
                if each.panes.key != _NO_BUILD and (rows or each.folded or each.panes.has_changed):
                    group[each], size = rows, size + sum(len(row[-1]) for row in rows)
                if size >= _SAVED_AT_ONCE:
                    self._save(group, time)
                    group, size = {}, 0
            self._save(group, time)

    def _save(self, group: Mapping[ModelWindows, list[stored_panes.Row]], time: int) -> None:
        if group:
            with self._store.transaction():
                for each, rows in group.items():
                    each.panes.write(rows, each.now(time))
                self._store.settle(number for each in group for number in each.folded)
            for each in group:
                each.panes.mark_saved()
                each.folded.clear()

    def _meet(self, committed: Committed) -> dict[str, Standing]:
        """See that every model has the windows of its live build."""
        unseen = {n: self._unseen(n) for n in self.config.models if n not in committed.models}
        standings = {**unseen, **committed.models}
        for name, standing in standings.items():
            self.models[name] = self._of(name, standing)
        return standings

    def _follow(self, committed: Committed, time: int) -> None:
        standings = self._meet(committed)
        by_key = {each.panes.key: each for each in self.models.values()}
        for number, key, content in self._backlog.take(committed.number):
            if key in by_key:  # else a rebuild has replaced that build
                by_key[key].unfolded.append((number, content))
        safe_time = self._clock.safe_time(time)
        for each in self.in_turn(self.models[name] for name in standings):
            each.follow(standings[each.name], time, safe_time)

    def _of(self, name: str, standing: Standing) -> ModelWindows:
        """Its windows so far; or, for another build, those that are stored."""
        if (known := self.models.get(name)) and known.panes.key == standing.record.live:
            return known
        judge = self.judges.setdefault(name, Judge())
        return ModelWindows(name, standing, self.config, self._store, judge)

    def _unseen(self, name: str) -> Standing:
        """A model that is configured, but has had no event."""
        if (known := self.models.get(name)) and known.panes.key == _NO_BUILD:
            return known.standing
        return Standing(Record(_NO_BUILD, Layout.of(self.config, name)), 0, (), {}, [])
