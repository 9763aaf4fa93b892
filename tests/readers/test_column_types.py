"""Every type that a database or Parquet holds a field in is read as its value."""

import json
from decimal import Decimal
from threading import Event
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.sources import build
from tests.databases import execute
from tests.monitor.rig import Rig

LOAN = UUID("0190163d-8694-739b-aea5-966c26f8ad91")
CUSTOMER = "Kunde-Müller-01"  # its 16 bytes would also pass for a UUID of version 4
MOMENT = "2026-02-01T12:00:00Z"
USUAL = {"id": "1", "score": 0.25, "label": 1, "timestamp": MOMENT, "shop": "web", "amount": 3}
SETTINGS = {"fields": {"amount": "amount"}, "defaults": {"segments": ["shop"]}}


def require_read_as(cli, field, meant, *source):
    """The row of `source` must give the report of its values in JSON, and join the same id."""
    event = USUAL | {field: meant}
    files = {"plain": json.dumps(event), "settings": json.dumps(SETTINGS)}
    flags = ["--config", "settings", "--every", "1h", "--json"]
    if field == "id":
        files["labels"] = json.dumps({"id": meant, "label": 0})
        flags += "--labels", "labels"
    expected = cli("evaluate", "plain", *flags, **files).report
    assert cli("evaluate", *source, *flags).report == expected


@pytest.mark.parametrize(
    ("database", "field", "kind", "written", "meant"),
    [
        ("mariadb", "label", "bit(1)", "1", 1),
        ("mariadb", "label", "bit(1)", "0", 0),
        ("mariadb", "label", "bit(16)", "1", 1),
        ("mariadb", "label", "binary(8)", "'yes'", 1),
        ("mariadb", "label", "enum('no', 'yes')", "'yes'", 1),
        ("mariadb", "label", "decimal(3, 2)", "1", 1),
        ("mariadb", "id", "binary(16)", f"x'{LOAN.hex}'", str(LOAN)),
        ("mariadb", "id", "binary(16)", f"'{CUSTOMER}'", CUSTOMER),
        ("mariadb", "id", "binary(16)", "'L-8'", "L-8"),
        ("mariadb", "id", "uuid", f"'{LOAN}'", str(LOAN)),
        ("mariadb", "id", "decimal(30)", "12345678901234567890123", "12345678901234567890123"),
        ("mariadb", "score", "varbinary(9)", "'0.7'", 0.7),
        ("mariadb", "score", "float", "0.7", 0.7),
        ("mariadb", "shop", "bit(8)", "65", 65),
        ("mariadb", "shop", "blob", "'Köln'", "Köln"),
        ("mariadb", "timestamp", "timestamp", "'2026-02-01 07:00:00'", MOMENT),
        ("mariadb", "timestamp", "datetime", "'2026-02-01 12:00:00'", MOMENT),
        ("postgres", "label", "bit", "B'1'", 1),
        ("postgres", "score", "bit(8)", "B'00000011'", 3),
        ("postgres", "shop", "varbit", "B'100'", 4),
        ("postgres", "label", "bytea", r"'\x00'", 0),
        ("postgres", "id", "uuid", f"'{LOAN}'", str(LOAN)),
        ("postgres", "id", "bytea", rf"'\x{'fe' * 20}'", "fe" * 20),
        ("postgres", "id", "char(9)", "'L-8'", "L-8"),
        ("postgres", "score", "real", "0.7", 0.7),
        ("postgres", "shop", "inet", "'10.0.0.1'", "10.0.0.1"),
        ("postgres", "amount", "money", "1234.5", 1234.5),
        ("sqlite", "label", "blob", "x'01'", 1),
        ("sqlite", "id", "blob", f"x'{LOAN.hex}'", str(LOAN)),
    ],
    indirect=["database"],
)
def test_a_type_of_a_database(cli, database, field, kind, written, meant):
    execute(database, f"create table t (cell {kind})")
    execute(database, f"insert into t values ({written})")
    cells = {name: repr(value) for name, value in USUAL.items()} | {field: "cell"}
    query = (
        f"select {', '.join(f'{cell} as {name}' for name, cell in cells.items())}, 1 as n from t"
    )
    require_read_as(cli, field, meant, query, "--sql", database)

    polled = Rig(
        **SETTINGS, sources=[{"type": "sql", "url": database, "query": query, "cursor": "n"}]
    )
    build(polled.engine.config)[0].poll(polled.engine, Event())
    (posted := Rig(**SETTINGS)).send(event := USUAL | {field: meant})
    assert polled.results() == posted.results()
    assert polled.send(event).duplicates == 1


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
@pytest.mark.parametrize("width", [1, 16])
def test_bits_that_an_expression_gives(cli, database, width):
    execute(database, f"create table t (score float, bad bit({width}))")
    execute(database, "insert into t values (0.9, 1), (0.2, 0), (0.3, 0), (0.05, 1)")
    query = "select score, if(score > 0.1, bad, null) as label from t"
    result = cli("evaluate", query, "--sql", database, "--json").result
    assert (result["positives"], result["negatives"], result["unlabelled"]) == (1, 2, 1)


@pytest.mark.parametrize(
    ("field", "column", "meant"),
    [
        ("label", pa.array([b"\1"]), 1),
        ("label", pa.array([b"\0"], pa.binary(1)), 0),
        ("label", pa.array([b"yes"]).dictionary_encode(), 1),
        ("label", pa.array([Decimal("1.00")]), 1),
        ("id", pa.array([LOAN.bytes], pa.binary(16)), str(LOAN)),
        ("id", pa.array([LOAN.bytes], pa.uuid()), str(LOAN)),
        ("id", pa.array([Decimal("7.000")]), 7),
        ("id", pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        ("score", pa.array([b"0.7"]), 0.7),
        ("score", pa.array([Decimal("1.234")]), 1.234),
        ("shop", pa.array(["Köln"]).dictionary_encode(), "Köln"),
        ("shop", pa.array([b"app\0\0"], pa.binary(5)), "app"),
        ("timestamp", pa.array([MOMENT.encode()]), MOMENT),
        ("timestamp", pa.array([Decimal("1769947200.000")]), MOMENT),
    ],
)
def test_a_type_of_parquet(cli, field, column, meant):
    pq.write_table(
        pa.table({name: [value] for name, value in USUAL.items()} | {field: column}), "t"
    )
    require_read_as(cli, field, meant, "t")


def test_several_labels_as_bytes(cli):
    pq.write_table(pa.table({"score": [[0.9, 0.8]] * 3, "label": [[b"a", b"b"], [], None]}), "t")
    result = cli("evaluate", "t", "--classes", "a,b", "--multilabel", "--json").result
    assert (result["positives"], result["negatives"], result["unlabelled"]) == (2, 2, 2)


def require_odd_times_cost_their_rows(cli, *source):
    """Of four rows, the last two have a time in `ends` that no event can have."""
    unused = cli("evaluate", *source, "--json")
    assert (unused.report["rejected"], unused.result["positives"]) == ({}, 2)
    used = cli("evaluate", *source, "--timestamp", "ends", "--json")
    assert (used.report["rejected"], used.result["positives"]) == ({"timestamp_invalid": 2}, 1)
    for flag in ("--feature", "--segment"):
        assert cli("evaluate", *source, flag, "ends", "--json").report["rejected"] == {}


@pytest.mark.parametrize(
    ("database", "kind", "odd"),
    [
        ("postgres", "timestamptz", ("infinity", "-infinity")),
        ("postgres", "timestamp", ("12026-01-01", "0044-03-15 BC")),
        ("postgres", "date", ("infinity", "12026-01-01")),
        ("mariadb", "datetime", ("0000-00-00", "9999-12-31 23:59:59")),
        ("mariadb", "timestamp", ("0000-00-00", "0000-00-00")),
        ("mariadb", "date", ("0000-00-00", "2026-02-00")),
    ],
    indirect=["database"],
)
def test_a_time_out_of_range_in_a_database(cli, database, kind, odd):
    execute(database, f"create table t (score float, label int, ends {kind})")
    rows = [{"label": n % 2, "ends": ends} for n, ends in enumerate(["2026-02-01"] * 2 + [*odd])]
    execute(database, "insert into t values (0.5, :label, :ends)", rows)
    require_odd_times_cost_their_rows(cli, "select * from t", "--sql", database)


@pytest.mark.parametrize(
    ("database", "cell"),
    [
        ("postgres", "array['infinity'::date]"),
        ("postgres", "tstzrange(now(), 'infinity')"),
        ("postgres", "'24:00'::time"),
        ("postgres", "'9999-12-31 23:59:59-10'::timestamptz"),
        ("sqlite", "cast(x'ff' as text)"),
    ],
    indirect=["database"],
)
def test_an_odd_value_in_an_unused_column_costs_nothing(cli, database, cell):
    execute(database, f"create table t as select 0.5 as score, 1 as label, {cell} as odd")
    assert cli("evaluate", "select * from t", "--sql", database, "--json").result["positives"] == 1


@pytest.mark.parametrize(
    ("kind", "usual", "highest"),
    [
        (pa.timestamp("ms"), 1769947200 * 10**3, 2**63 - 1),
        (pa.timestamp("us", "Asia/Tokyo"), 1769947200 * 10**6, 2**63 - 1),
        (pa.date32(), 20_000, 2**31 - 1),
    ],
)
def test_a_time_out_of_range_in_parquet(cli, kind, usual, highest):
    ends = pa.array([usual, usual, highest, -highest], kind)
    nested = pa.ListArray.from_arrays(range(5), ends)
    columns = {"score": [0.5] * 4, "label": [0, 1] * 2, "ends": ends, "nested": nested}
    pq.write_table(pa.table(columns), "t")
    require_odd_times_cost_their_rows(cli, "t")
    assert cli("evaluate", "t", "--feature", "nested", "--json").report["rejected"] == {}
