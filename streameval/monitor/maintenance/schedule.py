"""Decides what maintenance is due, and does it a short step at a time."""

import logging
from collections.abc import Callable
from functools import partial
from threading import RLock

from msgspec.structs import replace

from streameval.errors import NotKept, StoreUnavailable, shown
from streameval.events.days import DAY
from streameval.ingest.models import Model
from streameval.monitor.maintenance import healing, trimming, unused
from streameval.monitor.maintenance.context import Context
from streameval.monitor.maintenance.inspection import Inspector
from streameval.monitor.maintenance.rebuild import Rebuild
from streameval.monitor.maintenance.sealing import UNSEALED_BYTES, Sealer
from streameval.sketch.crowding import with_room
from streameval.sketch.histogram import Split
from streameval.storage import idempotency
from streameval.storage.id_index import RECENT

log = logging.getLogger(__name__)

_RETRY_AFTER = 60 * 10**6
_MERGES_A_STEP = 8  # commits that have run ahead of the sealing wait for a step to end


class Maintenance:
    """`lock` is held for each step, and by whoever changes what a step works on. It is taken
    before the windows' and the store's."""

    def __init__(self, context: Context, *, as_parquet: bool) -> None:
        self.lock, self._context = RLock(), context
        self.sealer = Sealer(context, as_parquet=as_parquet)
        self._rebuild: Rebuild | None = None
        self._failed: dict[tuple[str, str], int] = {}  # when each job last failed for a model
        self._mended: set[object] = set()  # the damage for which a rebuild has been tried
        self._thinned: dict[str, int] = {}  # when each model last gave up its older splits
        self._inspector = Inspector(context)
        self._untidy = True
        self._measure()
        self._measure_ids()

    def maintain(self) -> bool:
        """One step of all that is due. Says whether anything was done, so that more may be."""
        with self.lock:
            self._context.store.require_present()
            self._measure()
            done = self._inspect()
            done |= self._seal(everything=False)
            done |= self._merge()
            done |= self.mend()
            done |= self.attempt("", "split rows", self.refine)
            done |= self.begin()
            done |= self._step()
            if done or self._untidy:
                self.attempt("", "measure the ids", self._measure_ids)
            done |= self._trim()
            done |= self.attempt("", "expire keys", self._expire_answers)
            self._untidy |= done
            return self.attempt("", "delete what is unused", self._sweep) or done

    def seal(self) -> None:
        with self.lock:
            self._untidy |= self._seal(everything=True)

    def sweep(self) -> bool:
        """Delete all that is unused now. False if a reader has put some of that off."""
        self._untidy = True
        while self._sweep():
            pass
        return not self._untidy

    def close(self) -> None:
        """Leave every kept event in a file."""
        if self.disk:
            while self._seal(everything=True):
                self._untidy = True
            self._sweep()

    def interrupt(self, name: str | None = None) -> None:
        """What a rebuild aims at has changed, for this model or for all. It starts again."""
        with self.lock:
            if self._rebuild and name in (None, self._rebuild.name):
                self._rebuild = None
            self._failed.clear()
            self._untidy = True

    @property
    def event_bytes(self) -> int:
        return sum(
            model.event_log.size for model in self._context.models.all.values() if model.event_log
        )

    def _measure(self) -> None:
        self.disk = self._context.store.blocks.disk()
        self.limit = trimming.limit(self._context.config, self.disk)

    def _measure_ids(self) -> None:
        files = unused.id_files(self._context.store, self._context.models.all)
        self.id_bytes = sum(file.size for file in files)

    def _excess(self) -> int:
        return trimming.excess(self.event_bytes, self.id_bytes, self.limit)

    def _inspect(self) -> bool:
        self.attempt("", "check its files", self._inspector.verify_some)
        done = False
        for name, model in self._context.models.all.items():
            if self.attempt(name, "note a lost file", partial(self._inspector.settle, model)):
                self.interrupt(name)
                done = True
        return done

    def _seal(self, *, everything: bool) -> bool:
        models, done = self._context.models.all, False
        unsealed = sum(
            model.event_log.unsealed_bytes for model in models.values() if model.event_log
        )
        urgent = everything or unsealed >= 8 * UNSEALED_BYTES or bool(self._excess())
        crowded = sum(model.writer.ids.unwritten for model in models.values()) >= 2 * RECENT
        for name, model in models.items():
            seal = partial(self.sealer.seal, model, self.limit, urgent=urgent)
            large = crowded and model.writer.ids.unwritten * len(models) >= RECENT
            write = partial(self.sealer.write_ids, model, urgent=large)
            done |= self.attempt(name, "seal events", seal)
            done |= self.attempt(name, "write ids", write)
        return done

    def _merge(self) -> bool:
        merged = 0
        for name, model in self._context.models.all.items():
            if self.attempt(
                name, "merge events", partial(self.sealer.merge_events, model, self.limit)
            ):
                merged += 1
            if self.attempt(name, "merge ids", partial(self.sealer.merge_ids, model)):
                merged += 1
            if merged >= _MERGES_A_STEP:
                break
        return merged > 0

    def mend(self) -> bool:
        """Rebuild where panes or ids are damaged, or a wrong clock has emptied windows."""
        emptied = self._context.models.all if self._context.writer.clock.has_turned_back() else ()
        damage: list[tuple[str, object]] = [(name, None) for name in emptied]
        for name, windows in self._context.windows.models.copy().items():
            places = *windows.panes.history.damaged.copy(), *windows.panes.newly_damaged_axes
            damage += ((name, (name, place)) for place in places)
        done = self.attempt(
            "", "set ids aside", partial(healing.set_aside_ids, self._context.models)
        )
        for name, cause in damage:
            done |= self.attempt(name, "rebuild", partial(self._rebuild_once, name, cause))
        return done

    def refine(self) -> bool:
        """Give finer rows to the models whose scores have crowded, and say if there were any. They
        are rebuilt if their events are kept. Otherwise only later events get the finer rows."""
        done, now = False, self._context.now()
        with self.lock:
            for name, windows in self._context.windows.models.copy().items():
                model, splits = self._context.models.all.get(name), windows.splits
                is_current = model and model.record.live == windows.panes.key
                if not (model and is_current and model.record.splits == windows.settings.splits):
                    continue
                # Once a day at most, since the splits that go may be called for again.
                if abs(now - self._thinned.get(name, 0)) >= DAY and with_room(splits) != splits:
                    self._thinned[name], splits = now, with_room(splits)
                if splits != model.record.splits:
                    log.info("model %s: its scores crowd, so it gets finer rows there", shown(name))
                    self._context.models.update(name, partial(_with_splits, splits))
                    self.interrupt(name)
                    done = True
        return done

    def _rebuild_once(self, name: str, cause: object) -> bool:
        model = self._context.models.all.get(name)
        if cause in self._mended or not (model and model.event_log):
            return False
        self._context.models.update(name, lambda model: model.with_record(stale=True))
        self._mended |= {cause} if cause else set()
        self.interrupt(name)
        return True

    def begin(self) -> bool:
        """To keep the events of the models that should, and do not."""
        config, models = self._context.config, self._context.models.all
        names = [
            name
            for name, model in models.items()
            if not model.event_log and config.model(name).kept_for
        ]
        if not names:
            return False
        return self.attempt(
            "", "keep events", partial(trimming.begin_keeping, self._context, names)
        )

    def _step(self) -> bool:
        """Of a rebuild. Models take turns, with the smallest first."""
        if not self._rebuild:
            stale = {
                name: model.event_log.size
                for name, model in self._context.models.all.items()
                if model.record.stale and model.event_log and not self._resting(name, "rebuild")
            }
            if not stale:
                return False
            name = min(stale, key=stale.__getitem__)
            if self._is_better_left(self._context.models.all[name]):
                update = self._context.models.update
                leave = partial(
                    update,
                    name,
                    lambda model: replace(model.with_record(stale=False), rebuild_error=None),
                )
                return self.attempt(name, "rebuild", leave)
            self._rebuild = Rebuild(self._context, name)
        rebuild, self._rebuild = self._rebuild, None
        try:
            self._rebuild = rebuild if rebuild.step() else None
        except NotKept:
            pass
        except StoreUnavailable as error:
            self._fail(rebuild.name, "rebuild", error)
            rebuild_error = f"that has failed, and is tried again each minute: {error}"
            self._context.models.update(rebuild.name, partial(replace, rebuild_error=rebuild_error))
        return True

    def _is_better_left(self, model: Model) -> bool:
        """With most of its events lost, a model takes new settings as if none were kept."""
        assert model.event_log
        if model.event_log.stored.undos or model.record.is_erasing:
            return False
        if not self._has_its_meaning(model):
            return False
        return model.event_log.is_mostly_lost

    def _trim(self) -> bool:
        context, excess, done = self._context, self._excess(), False
        models = {
            name: model for name, model in context.models.all.items() if self._may_trim(model)
        }
        crowding = trimming.oldest(models.values(), excess) if excess else {}
        for name, model in models.items():
            if count := trimming.expired(context, model):
                trim = partial(trimming.trim, context, model, count)
                done |= self.attempt(name, "trim events", trim)
            elif count := crowding.get(name, 0):
                done |= self.attempt(name, "trim events", partial(self._crowd_out, model, count))
            elif model.event_log and not (
                model.record.stale or context.lifetime(model, "keep_events")
            ):
                stop = partial(context.models.update, name, context.models.without_event_log)
                done |= self.attempt(name, "trim events", stop)
        return done

    def _crowd_out(self, model: Model, count: int) -> None:
        """Their ids go at once, or more events would go for room that is about to be free."""
        context, name = self._context, model.name
        trimming.crowd_out(context, name, count)
        if context.models.all[name].event_log:
            trimming.trim(context, context.models.all[name], count)
        for _ in model.writer.ids.files:
            self.sealer.merge_ids(context.models.all[name], expired_share=0)
        self._measure_ids()

    def _may_trim(self, model: Model) -> bool:
        """A rebuild starts from the base, and a base must not take on a meaning before it does."""
        if not model.record.stale:
            return True
        idle = not (self._rebuild and self._rebuild.name == model.name)
        return bool(model.rebuild_error) and idle and self._has_its_meaning(model)

    def _has_its_meaning(self, model: Model) -> bool:
        settings = self._context.config.model(model.name)
        return model.record.stored_settings.applied(settings) is settings

    def _expire_answers(self) -> bool:
        return idempotency.expire(self._context.store, self._context.now())

    def _sweep(self) -> bool:
        if not self._untidy:
            return False
        context = self._context
        keys = unused.generations(context.models) - {self._rebuild.key if self._rebuild else ""}
        if keys:
            with context.windows.current(context.now()):  # so that no report still reads them
                pass
        more = unused.drop_some(context.store, keys)
        self._untidy = not self._sweep_files() or more
        return more

    def _sweep_files(self) -> bool:
        store, rebuilding = self._context.store, self._rebuild.files if self._rebuild else []
        used = unused.files_in_use(store, self._context.models.all).union(rebuilding)
        return store.blocks.sweep(used)

    def attempt(self, name: str, job: str, work: Callable[[], bool | None]) -> bool:
        """A job that fails rests for a while, and holds up no other."""
        if self._resting(name, job):
            return False
        try:
            return work() is not False
        except StoreUnavailable as error:
            self._fail(name, job, error)
            return False

    def _resting(self, name: str, job: str) -> bool:
        failed = self._failed.get((name, job))
        return failed is not None and abs(self._context.now() - failed) < _RETRY_AFTER

    def _fail(self, name: str, job: str, error: Exception) -> None:
        self._failed[name, job], self._untidy = self._context.now(), True
        log.error("%scannot %s: %s", f"model {shown(name)}: " if name else "", job, error)


def _with_splits(splits: tuple[Split, ...], model: Model) -> Model:
    return model.with_record(splits=splits, stale=bool(model.event_log))
