"""Reading the older formats of the state, and bringing one to the present format.

In format 2, the ids move from tables into runs. In format 3, all that is kept as JSON gets a
checksum, and stored ids say how many lines they have.

Files are written first and count for nothing, and then one transaction changes the format.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from streameval.config import Config, ModelConfig
from streameval.errors import Damaged, StoreUnavailable
from streameval.events.batch import NO_TIME, Batch, Coded
from streameval.ingest.join import Arrival
from streameval.ingest.model_writer import EntryRules, ModelWriter, enter
from streameval.panes.axes import DAYS, FIRST, Axis, DayAxis
from streameval.panes.changes import NEW, Changes, PackedChanges
from streameval.results import Point
from streameval.sketch.arrays import UNLABELLED
from streameval.sketch.summary import WHOLE
from streameval.stats import whole_numbers
from streameval.storage import id_entries as lines
from streameval.storage import idempotency, state_file, stored_panes
from streameval.storage.blobs import decoded, encoded, is_intact, with_checksum
from streameval.storage.id_index import RECENT, PackedUpdate, Update
from streameval.storage.record import Record, StoredWindows
from streameval.storage.store import Store
from streameval.storage.stored_settings import StoredSettings

log = logging.getLogger(__name__)

_NOTHING = lines.IdExpiry(FIRST, FIRST)
_ANY_SPEC = ModelConfig().sketch_spec  # for a pane of which only times and counts are read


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
    if (version := store.version) == state_file.VERSION:
        return
    log.info("bringing %s to format %d", store.path, state_file.VERSION)
    if version == 1:
        store.run("PRAGMA secure_delete = OFF")  # the vacuum does that, with less room
    with store.transaction():
        with store.translated():
            for kind, name, value in store.run("SELECT kind, name, value FROM notes"):
                store.replace("notes", (kind, name, present_note(kind, value)))
        store.resume()
        if version == 1:
            _from_format_1(store, now)
        elif version == 2:
            _from_format_2(store)
        if version <= 2:
            _add_checksums(store)
            _hash_keys(store)
            _find_dropped_days(store)
        store.run(f"PRAGMA user_version = {state_file.VERSION}")
    if version == 1:
        with suppress(StoreUnavailable):
            store.run("VACUUM")
        store.run("PRAGMA secure_delete = ON")
        store.scrub()
    log.info("%s is in format %d", store.path, state_file.VERSION)


def present_note(kind: str, note: bytes | str) -> bytes:
    """A note of any format, as the present one holds it. Before that, it was text."""
    if not isinstance(note, str):
        return note
    if kind != "ids":
        return with_checksum(note.encode())
    ids = msgspec.json.decode(note, type=dict[str, Any])
    for part in (part for run in ids.get("runs", ()) for part in run.get("parts", ())):
        part.append(_fixed_lines(part[-1]))
    return with_checksum(msgspec.json.encode(ids))


def kind_of_rows(version: int) -> str:
    """As SQL. At first, all the recent rows were of changes."""
    return "'changes'" if version == 1 else "kind"


def _fixed_lines(packing: list[Any]) -> int:
    """Entries came to have a line of amounts, and their packing then ended in true."""
    return lines.AMOUNT + 1 if packing[3:] == [True] else lines.AMOUNT


def _add_checksums(store: Store) -> None:
    for table in ("alerts", "points", "answers"):
        for *columns, text in store.run(f"SELECT * FROM {table}"):
            store.replace(table, (*columns, with_checksum(text.encode())))


def _hash_keys(store: Store) -> None:
    answers = store.run("SELECT * FROM answers")
    store.run("DELETE FROM answers")
    for key, *rest in answers:
        store.replace("answers", (idempotency.hashed(key), *rest))


def _find_dropped_days(store: Store) -> None:
    """Format 1 did not record which days it had dropped, nor did format 2 until a checkpoint."""
    for record in store.notes("model", Record).values():
        for key in record.generations:
            windows = store.note("windows", key, StoredWindows)
            if not (windows and windows.extent) or DAYS in windows.lacking:
                continue
            days = store.note("days", key, dict[int, Point]) or {}
            held = sum(day.positives + day.negatives + day.unlabelled for day in days.values())
            with suppress(Damaged):  # healing finds that
                whole = stored_panes.read(store, key, Axis().key, 0, _ANY_SPEC, WHOLE)
                if whole and held < whole.summaries[WHOLE].events:
                    zone = ZoneInfo(record.stored_settings.timezone)
                    covering = DayAxis(0, zone).covering(windows.extent)
                    windows.lacking[DAYS] = covering.start, min(days, default=covering.stop)
                    store.put("windows", key, windows)


def _from_format_2(store: Store) -> None:
    """The times at which entries began were listed apart. A damaged row is left for healing."""
    for number, key, content in store.recent("ids"):
        if is_intact(content):
            entries, waits, new = decoded(
                content, tuple[Any, tuple[lines.Packing, bytes], list[int]]
            )
            changes = waits[0].unpack(waits[1])
            matrix = np.zeros((4, changes.shape[1] + len(new)), np.int64)
            matrix[:3, len(new) :] = changes
            matrix[0, : len(new)], matrix[3, : len(new)] = new, 1
            (packed,) = lines.Packing.pack(matrix, (0, matrix.shape[1]))
            update = PackedUpdate(entries, packed, _fixed_lines(entries[0]))
            store.replace("journal", (number, key, encoded(update), "ids"))


def _from_format_1(store: Store, now: int) -> None:
    store.number = store.run("SELECT coalesce(max(number), 0) FROM journal")[0][0]
    store.run(f"ALTER TABLE journal ADD COLUMN kind TEXT DEFAULT {kind_of_rows(1)}")
    for statement in state_file.SINCE_FORMAT_1:
        store.run(statement)
    stored = store.notes("layout", StoredSettings)
    for name, tally in store.notes("tally", _Tally).items():
        _upgrade_model(store, name, tally.number, stored[name], now)
    for table in ("VIEW entries", "TABLE ids", "TABLE labels"):
        store.run(f"DROP {table}")


def _upgrade_model(
    store: Store, name: str, number: int, stored_settings: StoredSettings, now: int
) -> None:
    writer = ModelWriter.load(store, name, name)
    counters = writer.counters
    counters.rows, counters.last_arrival = counters.events, counters.last_event
    if whole := stored_panes.read(store, name, Axis().key, 0, _ANY_SPEC):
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
        rules = EntryRules(Config(), stored_settings.applied(ModelConfig()), 0)
        changes = enter([writer], _batch(name, labels), Arrival(now), rules).changes
        counters.events, counters.last_event, counters.last_label = seen
        writer.ids = writer.ids.tidied(_NOTHING)
        if len(changes.scores):
            store.append("changes", name, encoded(changes.packed()))
    writer.save(store, name)
    store.put("model", name, Record(name, stored_settings))
    store.drop("layout", name)


def _upgrade_changes(store: Store, writer: ModelWriter) -> None:
    """Serials were stored as they are, and not as steps."""
    sql = "SELECT number, changes FROM journal WHERE model = ?"
    for number, content in store.run(sql, writer.name):
        with store.translated():
            changes = Changes.unpacked(decoded(content, PackedChanges))
        changes = changes._replace(serials=changes.serials - np.arange(len(changes.serials)))
        if len(times := changes.times[changes.previous == NEW]):
            writer.counters.cover(int(times.min()), int(times.max()), ())
        store.replace("journal", (number, writer.name, encoded(changes.packed()), "changes"))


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
    waiting = scored & (entries[lines.LABEL] == UNLABELLED)
    return Update(entries, np.array([arrivals, waiting, ~scored, [1] * len(rows)], np.int64))


def _batch(model: str, labels: dict[str, int]) -> Batch:
    size, values = len(labels), np.array(list(labels.values()), np.int8)
    scores, times = np.full(size, np.nan), np.full(size, NO_TIME)
    models, numbers = Coded.constant(model, size), np.arange(size)
    return Batch(models, numbers, scores, values, 0 * values, times, None, [*labels], {}, {})
