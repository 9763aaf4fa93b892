"""Bringing a state to the present format, one format and one transaction at a time.

In format 2, the ids move from tables into runs. In format 3, the notes get checksums.

Files are written first and count for nothing, and then one transaction changes the format.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import numpy as np

from streameval.config import Config, ModelConfig
from streameval.errors import StoreUnavailable
from streameval.events.batch import NO_TIME, Batch, Coded
from streameval.ingest.join import Arrival
from streameval.ingest.model_writer import ModelWriter, Rules, enter
from streameval.panes.axes import FIRST, Axis
from streameval.panes.changes import NEW, Changes, Packed
from streameval.sketch.arrays import UNLABELLED
from streameval.stats import whole_numbers
from streameval.storage import id_entries as lines
from streameval.storage import state_file, stored_panes
from streameval.storage.blobs import decoded, encoded
from streameval.storage.id_index import RECENT, Update
from streameval.storage.record import Record, StoredWindows
from streameval.storage.store import Store
from streameval.storage.stored_settings import StoredSettings

log = logging.getLogger(__name__)

_NOTHING = lines.IdExpiry(FIRST, FIRST)


class _Tally(msgspec.Struct):
    number: int


class _Entry(msgspec.Struct, array_like=True, gc=False):
    label: int
    score: float | None
    weight: float
    time: int
    day: int
    serial: int
    rank: int
    segments: list[int]


_Row = tuple[str, int, _Entry]  # an id, when it arrived, and its entry


def upgrade(store: Store, now: int) -> None:
    if store.version == state_file.VERSION:
        return
    log.info("bringing %s to format %d", store.path, state_file.VERSION)
    if store.version == 1:
        _to_format_2(store, now)
    _to_format_3(store)
    log.info("%s is in format %d", store.path, state_file.VERSION)


def _to_format_3(store: Store) -> None:
    with store.transaction():
        sql = "SELECT kind, name, value FROM notes WHERE typeof(value) = 'text'"
        for kind, name, text in store.run(sql):
            store.put(kind, name, msgspec.Raw(text))
        store.run("PRAGMA user_version = 3")


def _to_format_2(store: Store, now: int) -> None:
    store.number = store.run("SELECT coalesce(max(number), 0) FROM journal")[0][0]
    store.run("PRAGMA secure_delete = OFF")  # the vacuum does that, with less room
    with store.transaction():
        store.run("ALTER TABLE journal ADD COLUMN kind TEXT DEFAULT 'changes'")
        for statement in state_file.SINCE_FORMAT_1:
            store.run(statement)
        stored = store.notes("layout", StoredSettings)
        for name, tally in store.notes("tally", _Tally).items():
            _upgrade_model(store, name, tally.number, stored[name], now)
        for table in ("VIEW entries", "TABLE ids", "TABLE labels"):
            store.run(f"DROP {table}")
        store.run("PRAGMA user_version = 2")
    with suppress(StoreUnavailable):
        store.run("VACUUM")
    store.run("PRAGMA secure_delete = ON")
    store.scrub()


def _upgrade_model(
    store: Store, name: str, number: int, stored_settings: StoredSettings, now: int
) -> None:
    writer = ModelWriter.load(store, name, name)
    counters = writer.counters
    counters.rows, counters.last_arrival = counters.events, counters.last_event
    if whole := stored_panes.read(store, name, Axis().key, 0, ModelConfig().sketch_spec):
        counters.cover(whole.first, whole.last, ())
    store.put(
        "windows", name, StoredWindows(dict.fromkeys(stored_settings.axes, (0, 0)), counters.extent)
    )
    _upgrade_changes(store, writer)
    renamed, labels = _respellings(store, number)
    for rows in _rows(store, number):
        if named := [(key, *row[1:]) for row in rows if (key := renamed.get(row[0], row[0]))]:
            writer.ids = writer.ids.updated(_update(named)).tidied(_NOTHING)
    if labels:  # they were counted when they came
        seen = counters.events, counters.last_event, counters.last_label
        rules = Rules(Config(), stored_settings.applied(ModelConfig()), 0)
        changes = enter([writer], _batch(name, labels), Arrival(now), rules).changes
        counters.events, counters.last_event, counters.last_label = seen
        writer.ids = writer.ids.tidied(_NOTHING)
        if len(changes.scores):
            store.append("changes", name, _encoded(changes))
    writer.save(store, name)
    store.put("model", name, Record(name, stored_settings))
    store.drop("layout", name)


def _upgrade_changes(store: Store, writer: ModelWriter) -> None:
    """Serials were stored as they are, and not as steps."""
    sql = "SELECT number, changes FROM journal WHERE model = ?"
    for number, content in store.run(sql, writer.name):
        with store.translated():
            changes = Changes.unpacked(decoded(content, Packed))
        changes = changes._replace(serials=changes.serials - np.arange(len(changes.serials)))
        if len(times := changes.times[changes.previous == NEW]):
            writer.counters.cover(int(times.min()), int(times.max()), ())
        store.replace("journal", (number, writer.name, _encoded(changes), "changes"))


def _encoded(changes: Changes) -> bytes:
    return encoded(changes.packed((0, len(changes.scores)))[0])


def _rows(store: Store, model: int, condition: str = "true") -> Iterator[list[_Row]]:
    entry = "iif(label IS NULL, entry, json_replace(entry, '$[0]', label, '$[6]', rank))"
    sql = f"""SELECT max(id), '[' || group_concat(json_array(id, arrived, json(entry))) || ']'
        FROM (SELECT id, arrived, {entry} AS entry FROM ids LEFT JOIN labels USING (number)
        WHERE model = ? AND id > ? AND {condition} ORDER BY id LIMIT ?)"""
    last = ""
    while (found := store.run(sql, model, last, RECENT)[0])[0] is not None:
        last = found[0]
        with store.translated():
            rows = msgspec.json.decode(found[1], type=list[_Row])
        yield rows


def _respellings(store: Store, model: int) -> tuple[dict[str, str | None], dict[str, int]]:
    """Format 1 told `101` from `101.0`. Gives the new key of each such id, or None if it goes,
    and the labels that have waited under another spelling than their prediction's.

    Where two spellings both have a prediction, one takes the key, and the other times out.
    """
    spellings: defaultdict[str, list[_Row]] = defaultdict(list)
    for rows in _rows(store, model, "id GLOB '[0-9-]*[^0-9a-zA-Z-]*'"):
        for row in rows:
            if (key := whole_numbers.key(row[0])) != row[0]:
                spellings[key].append(row)
    for rows in _rows(store, model, "id GLOB '[0-9-]*'") if spellings else ():
        for row in rows:
            if row[0] in spellings:
                spellings[row[0]].append(row)
    renamed, labels = dict[str, str | None](), {}
    for key, rows in spellings.items():
        rows.sort(key=lambda row: (row[2].score is None, row[0] != key, row[1]))
        (name, _, heir), *others = rows
        renamed[name] = key
        for name, _, entry in others:
            if entry.score is None:
                renamed[name] = None
                if heir.label == UNLABELLED:
                    labels[key] = entry.label
    return renamed, labels


def _update(rows: list[_Row]) -> Update:
    keys, arrivals, old = zip(*rows, strict=True)
    labels, scores, weights, times, days, serials, ranks, segments = zip(
        *map(msgspec.structs.astuple, old), strict=True
    )
    width, scored = max(map(len, segments)), np.array([score is not None for score in scores])
    entries = lines.blank(len(rows), lines.SEGMENTS + width)
    entries[: lines.LOW + 1] = lines.hashes(keys)
    entries[[lines.SCORE, lines.WEIGHT]] = np.array([scores, weights], np.float64).view(np.int64)
    entries[[lines.ARRIVED, lines.LABEL, lines.RANK]] = arrivals, labels, ranks
    entries[[lines.TIME, lines.DAY, lines.SERIAL]] = times, days, serials
    entries[lines.KIND] = np.where(scored, lines.SCORED, lines.UNSCORED)
    entries[lines.SEGMENTS :] = np.transpose(
        [numbers + [0] * (width - len(numbers)) for numbers in segments]
    )
    waits = np.array([arrivals, scored & (entries[lines.LABEL] == UNLABELLED), ~scored], np.int64)
    return Update(entries, waits, np.unique(arrivals))


def _batch(model: str, labels: dict[str, int]) -> Batch:
    size, values = len(labels), np.array(list(labels.values()), np.int8)
    scores, times = np.full(size, np.nan), np.full(size, NO_TIME)
    models, numbers = Coded.constant(model, size), np.arange(size)
    return Batch(models, numbers, scores, values, 0 * values, times, None, [*labels], {}, {})
