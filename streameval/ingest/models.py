"""The models as committed. A transaction works on copies, and publishes them if it succeeds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from streameval.config import Config, ModelConfig
from streameval.config.patterns import Scope
from streameval.ingest.model_writer import ModelWriter
from streameval.panes.axes import LAST
from streameval.panes.changes import Changes
from streameval.results import Upload
from streameval.storage import batches
from streameval.storage.blobs import decoded, encoded
from streameval.storage.event_log import BlockMeta, EventLog, StoredEventLog, Unsealed
from streameval.storage.events import PackedEvents
from streameval.storage.id_entries import IdExpiry
from streameval.storage.id_index import PackedUpdate
from streameval.storage.record import Backlog, Committed, ModelSnapshot, Record, Row
from streameval.storage.store import ModelNote, Store

_ROW_COST = 512  # replaying a row of the store takes as long as this many more bytes would


class Model(Struct, frozen=True):
    record: Record
    writer: ModelWriter  # of the live generation
    event_log: EventLog | None = None
    id_rows: tuple[int, ...] = ()  # the rows of the store that hold its recent ids
    rebuild_error: str | None = None  # why it cannot be rebuilt just now

    @property
    def name(self) -> str:
        return self.writer.name

    @property
    def snapshot(self) -> ModelSnapshot:
        writer, counters = self.writer, self.writer.counters
        known = writer.segments.known
        gaps = [*filter(None, (self.record.gap, counters.gap))]
        return ModelSnapshot(
            self.record,
            counters.ranked,
            known,
            counters.since,
            writer.hints,
            self.rebuild_error,
            gaps,
            counters.labels_until,
            counters.live_since,
        )

    def settings(self, config: Config) -> ModelConfig:
        return self.record.stored_settings.applied(config.model(self.name))

    def expiry(self, settings: ModelConfig, now: int, timeout: int, kept_for: int) -> IdExpiry:
        if not self.event_log:
            return IdExpiry(now - timeout, LAST)
        early = self.event_log.stored.ids_end(settings)
        trimmed = max((self.event_log.oldest or now) - 1, now - kept_for, early)
        return IdExpiry(max(now - timeout, early), trimmed)

    def totals(self, timed_out: int) -> dict[str, int]:
        totals = self.writer.totals(timed_out)
        return {name: count + self.record.carried.get(name, 0) for name, count in totals.items()}

    def with_record(self, **changes: object) -> "Model":
        return replace(self, record=replace(self.record, **changes))

    def with_event_log(self, stored: StoredEventLog | None) -> "Model":
        event_log = self.event_log or EventLog(self.name, self.writer.ids.blocks, StoredEventLog())
        new = event_log.with_stored(stored) if stored else None
        return replace(self.with_record(event_log=stored), event_log=new)


class Models:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.backlog = Backlog(store.recent("changes"))
        self.written = self.backlog.size  # since the start, to tell when maintenance is due
        self._published = store.number, _loaded(store)
        self._queued: list[Row] = []

    @property
    def all(self) -> Mapping[str, Model]:
        """Safe to keep, and to read from any thread."""
        return self._published[1]

    @property
    def last_arrival(self) -> int:
        return max(
            (model.writer.counters.last_arrival or 0 for model in self.all.values()), default=0
        )

    def batches(self, scope: Scope, name: str | None = None) -> list[Upload]:
        """As if the models in a scope were all that there is."""
        lost = {
            model.name: [sealed.meta for sealed in model.event_log.stored.lost]
            if model.event_log
            else []
            for model in self.all.values()
            if model.name in scope
        }
        return batches.listed(self.store, lost, name)

    def committed(self) -> Committed:
        number, models = self._published
        return Committed(number, {name: model.snapshot for name, model in models.items()})

    def segment_room(self, config: Config, models: Mapping[str, Model], but: str = "") -> int:
        return config.limits.segments - sum(
            model.writer.segments.named(config.model(name).segments)
            for name, model in models.items()
            if name != but
        )

    @contextmanager
    def transaction(self) -> Iterator[dict[str, Model]]:
        """What is put in the dict is saved, if its record has changed, and is then published."""
        with self.store.lock:
            before, self._queued = self.all, []
            with self.store.transaction():
                yield (draft := dict(before))
                for name, model in draft.items():
                    if name not in before or model.record is not before[name].record:
                        self.store.put("model", name, model.record)
            self.backlog.add(self._queued)
            self._published = self.store.number, draft

    def update(self, name: str, change: Callable[[Model], Model]) -> None:
        with self.transaction() as draft:
            draft[name] = change(draft[name])

    # These belong inside a transaction.

    def add_changes(self, keys: Sequence[str], changes: Changes, bounds: Sequence[int]) -> None:
        """Those from each bound to the next belong to the generation with the next key."""
        for key, packed in zip(keys, changes.packed_apart(bounds), strict=True):
            if packed.size:
                content = encoded(packed)
                self._queued.append((self.store.append("changes", key, content), key, content))
                self.written += len(content) + _ROW_COST

    def with_rows(self, model: Model, events: PackedEvents, update: PackedUpdate | None) -> Model:
        """Store some events of a model, and what they did to its ids."""
        record, event_log, id_rows = model.record, model.event_log, model.id_rows
        if update and update.entries[0].count:
            self.written += len(content := encoded(update))
            id_rows += (self.store.append("ids", record.live, content),)
        for rows, arrived, _, _, _, batch, shared_by in events.origins:
            if batch:
                position = event_log.stop if event_log else None
                sent = 0 if shared_by else rows
                batches.add(self.store, batch, model.name, sent, arrived, position)
            if shared_by and shared_by not in record.champions:
                record = replace(record, champions=(*record.champions, shared_by))
        if event_log and events.origins:
            meta = BlockMeta.of(events.origins, events.fields, event_log.stop)
            self.written += len(content := encoded(events))
            number = self.store.append("events", event_log.model, encoded((meta, content)))
            event_log = event_log.with_commit(Unsealed(meta, number, content))
        return Model(record, model.writer, event_log, id_rows, model.rebuild_error)

    def without_event_log(self, model: Model) -> Model:
        """All its kept events are given up, and the live generation alone stands for them."""
        if not model.event_log:
            return model
        self.store.delete_recent(commit.number for commit in model.event_log.commits)
        batches.lose(self.store, model.name, LAST)
        return replace(model.with_event_log(None).with_record(stale=False), rebuild_error=None)

    def forget(self, draft: dict[str, Model], name: str) -> None:
        """Its generations and files are then in nobody's use, and are swept away."""
        if name in draft:
            self.without_event_log(draft.pop(name))
        for kind in get_args(ModelNote):
            self.store.drop(kind, name)
        batches.forget(self.store, name)
        # What was done with a token stays on record.
        sql = "DELETE FROM alerts WHERE model = ? AND NOT instr(CAST(content AS BLOB), ?)"
        self.store.run(sql, name, b'"by":"')


def _loaded(store: Store) -> dict[str, Model]:
    updates, commits = defaultdict(list), defaultdict(list)
    records = store.notes("model", Record)
    live = {record.live for record in records.values()}
    with store.translated():
        for number, key, content in store.recent("ids"):
            if key in live:
                updates[key].append((number, decoded(content, PackedUpdate).unpacked()))
        for number, name, content in store.recent("events"):
            meta, events = decoded(content, tuple[BlockMeta, bytes])
            commits[name].append(Unsealed(meta, number, events))
    models = {}
    for name, record in records.items():
        writer, unsealed = ModelWriter.load(store, name, record.live), commits[name]
        for _, update in updates[record.live]:
            writer.ids = writer.ids.updated(update)
        size = sum(commit.size for commit in unsealed)
        event_log = (
            EventLog(name, store.blocks, record.event_log, (*unsealed,), size)
            if record.event_log
            else None
        )
        models[name] = Model(
            record, writer, event_log, (*(number for number, _ in updates[record.live]),)
        )
    return models
