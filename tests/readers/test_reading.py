import gzip
import io
import json
import os
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from streameval.config import Config, Fields, parse
from streameval.errors import StreamevalError
from streameval.events import values
from streameval.events.batch import NO_TIME, Batch
from streameval.events.cells import Cells
from streameval.events.jsons import read_json
from streameval.events.times import epoch_microseconds
from streameval.events.validate import validate, wanted
from streameval.readers import ReadOptions, open_file, read_csv_body, streams
from streameval.sketch.arrays import UNLABELLED

NOW = 2 * 10**15
BOTH = ("score", "label")
EVENTS = [{"score": 0.25, "label": 0}, {"score": 0.5, "label": 1}, {"score": 0.75, "label": 1}]
CLEAN = "score,label\n0.25,0\n0.5,1\n0.75,1\n"


@pytest.fixture
def read(tmp_path):
    """The rows of a file by line, its malformed lines and its notes."""

    def read(content, fields=None, required=BOTH, **options):
        path = tmp_path / "scores[1]"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_file(path, ReadOptions(fields or Fields(), required=required, **options)) as file:
            tables = list(file)
        malformed = [line for table in tables for line, _ in table.malformed]
        notes = [str(note) for table in tables for note in table.notes]
        return rows_of(tables), malformed, notes, tables

    return read


def rows_of(tables):
    rows = {}
    for table in tables:
        columns = {name: column.distinct() for name, column in table.columns.items()}
        for row, line in enumerate(table.lines.tolist()):
            rows[line] = {name: each[codes[row]] for name, (each, codes) in columns.items()}
    return rows


def column(result, name):
    return [row[name] for row in result[0].values()]


def events(tables):
    decoded = validate(tables, Config(), NOW)
    batch = Batch.joined(decoded.batches)
    pairs = zip(batch.scores.tolist(), batch.labels.tolist(), strict=True)
    return [{"score": score, "label": label} for score, label in pairs], decoded.row_counts.reasons


def parquet(frame):
    frame.write_parquet(data := io.BytesIO())
    return data.getvalue()


def workbook(*sheets, top=0):
    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(data := io.BytesIO(), options) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows, top):
                sheet.write_row(number, 0, row)
    return data.getvalue()


SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR, none at the end": CLEAN.replace("\n", "\r").strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": "sep=;\nscore;label\n0,25;0,0\n0,5;1,0\n7,5E-1;1,0\n",
    "quotes and spaces": ' "Score" , LABEL \n"0,25", 0\n "0.5" ,"1"\n 0.75 ,1 \n',
    "title": 'Score\nModel,credit\nRows,3\n"By risk, for\nMarch"\n\n' + CLEAN,
    "empty rows": "score,label\n\n0.25,0\n,\n0.5,1\n  \n0.75,1\n\n",
    "totals": "n,score,label\na,0.25,0\nb,0.5,1\nSubtotal,0.75,\nc,0.75,1\nTotal:,1.5,1\n\n",
    "repeated header": "score,label\n0.25,0\n\ufeffScore,Label\n0.5,1\n0.75,1\n",
    "trailing delimiters": "score,label\n0.25,0,\n0.5,1,\n0.75,1,\n",
    "index": ",score,label\n0,0.25,0\n1,0.5,1\n2,0.75,1\n",
    "write.table": '"score" "label"\n"4" 0.25 0\n"7" 0.5 1\n"9" 0.75 1\n',
    "write.table, unquoted": "score\tlabel\n1\t0.25\t0\n2\t0.5\t1\n3\t0.75\t1\n",
    "NDJSON": "\n".join(map(json.dumps, EVENTS)).upper(),
    "JSON array": json.dumps(EVENTS),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in EVENTS),
    "Parquet": parquet(pl.DataFrame(EVENTS)),
    "xlsx": workbook([["Notes"]], [["Title"], BOTH, *(e.values() for e in EVENTS), ["Total", 2]]),
}


@pytest.mark.parametrize("pack", [bytes, lambda b: gzip.compress(b[:9]) + gzip.compress(b[9:])])
@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_clean_result(read, form, pack):
    content = SAVED[form]
    tables = read(pack(content.encode() if isinstance(content, str) else content))[3]
    assert events(tables) == (EVENTS, {})


def test_a_request_body_is_read_like_a_file():
    assert events(read_csv_body(SAVED["title"].encode(), ReadOptions(Fields(), way="request"))) == (
        EVENTS,
        {},
    )


def test_what_is_skipped_is_noted(read):
    assert read("March\nby risk\n" + CLEAN + "score,label\nTotal,2\n")[2] == [
        "2 rows: skipped, above the header",
        "1 row: skipped as a repeated header, at line 7",
        "1 row: skipped as totals, at line 8",
    ]


def test_a_merchant_named_total_is_an_event(read):
    rows, _, notes, _ = read("shop,score,label\nTotal,0.2,0\nEsso,0.3,1\nTotal,0.4,1\n")
    assert (list(rows), notes) == ([2, 3, 4], [])


@pytest.mark.parametrize(
    ("block", "odd"), [(1 << 22, 0), (20_000, 0.001), (20_000, 0.1), (999, 0.1)]
)
def test_rows_keep_their_values_and_lines_among_broken_ones(read, monkeypatch, block, odd):
    monkeypatch.setattr(streams, "BLOCK", block)
    rng, lines, good, bad = random.Random(1), ["score,label,note"], {}, []
    for number in range(4000):
        line, score = len(lines) + 1, rng.random()
        kind = rng.randrange(1, 6) if rng.random() < odd and number > 5 else 0
        note = 'two\n"lines"' if kind == 1 else rng.choice(["é", "a,b", 'a"b', f"n{number}"])
        quoted = '"' + note.replace('"', '""') + '"'
        cell = {2: '"open', 3: "a,b", 4: '"a"b'}.get(kind, quoted)
        lines += [""] if kind == 5 else f"{score},{number % 2},{cell}".split("\n")
        if kind < 2:
            good[line] = (score, str(number % 2), note.replace("\n", "\r\n"))
        elif kind < 5:
            bad.append(line)
    rows, malformed, *_ = read("\r\n".join(lines), extra=("note",))
    assert {n: (float(r["score"]), r["label"], r["note"]) for n, r in rows.items()} == good
    assert malformed == bad


def test_two_stray_quotes_that_make_valid_csv_earn_a_note(read):
    rows, malformed, notes, _ = read('score,label,note\n0.1,0,"big\n0.2,1,a\n0.3,0,5"\n')
    assert (list(rows), malformed) == ([2], [])
    assert "quotes join the lines 2 to 4 into one row" in notes[0]


def test_bare_decimal_commas_are_not_taken_for_row_names(read):
    assert read("score,label\n0,25,0\n0,5,1\n")[:2] == ({}, [2, 3])


def test_missing_values_depend_on_the_column(read):
    text = "id,score,label,sample_weight,timestamp,land\n007,0.5,NA,#N/A,null,NA\n8,NA,1,,,\n"
    tables = read(text, extra=("land",))[3]
    decoded = validate(tables, parse({"defaults": {"segments": ["land"]}}), NOW)
    (batch,) = decoded.batches
    assert (batch.ids, batch.labels.tolist(), batch.weights) == (["007"], [UNLABELLED], None)
    assert (batch.times.tolist(), batch.segments["land"].values[0]) == ([NO_TIME], "NA")
    assert decoded.row_counts.reasons == {"score_not_finite": 1}
    assert {note.code: note.rows for note in decoded.row_counts.notes} == {
        "timestamp_missing": 1,
        "weight_missing": 1,
    }


@pytest.mark.parametrize(
    ("cells", "delimiter", "numbers"),
    [
        (["1.234", "0,5", "1.234,5", "1 000,5"], ";", [1234, 0.5, 1234.5, 1000.5]),
        (["1,234", "0.5", "1,234,567"], "\t", [1234, 0.5, 1234567]),
        (["1.234", "0.5"], ";", [1.234, 0.5]),
        (["1,234"], ";", [1.234]),
        (["1.234"], "\t", [1.234]),
    ],
)
def test_the_file_settles_its_decimal_mark(read, cells, delimiter, numbers):
    text = f"score{delimiter}label\n" + "".join(f"{cell}{delimiter}1\n" for cell in cells)
    assert [event["score"] for event in events(read(text)[3])[0]] == numbers


@pytest.mark.parametrize(
    ("cells", "options", "first"),
    [
        (["03/04/2026", "25/04/2026"], {}, "2026-04-03T00:00:00"),
        (["3/4/26 12:05 AM", "4/25/26"], {}, "2026-03-04T00:05:00"),
        (["03.04.2026 9:30:01 +02:00"], {}, "2026-04-03T09:30:01+02:00"),
        (["03/04/2026"], {"time_format": "%m/%d/%Y"}, "2026-03-04T00:00:00"),
        (["2026030409"], {"time_format": "%Y%m%d%H"}, "2026-03-04T09:00:00"),
        (["46082.5"], {"time_format": "excel"}, "2026-03-01T12:00:00"),
    ],
)
def test_dates_become_iso(read, cells, options, first):
    text = "timestamp,score,label\n" + "".join(f"{cell},0.5,1\n" for cell in cells)
    ndjson = "\n".join(json.dumps({"timestamp": cell, **EVENTS[0]}) for cell in cells)
    assert column(read(text, **options), "timestamp")[0] == first
    assert column(read(ndjson, **options), "timestamp")[0] == first


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "it is empty"),
        ("Title\nscores,label\n0.5,1\n", {}, "mean 'scores'.*--score.* are 'scores', 'label'"),
        ('{"p": 0.5, "label": 1}', {}, "--score.* are 'p', 'label'"),
        (CLEAN, {"extra": ("land",), "required": ("land",)}, "--segment"),
        ("Score,SCORE,label\n1,2,1\n", {}, "two columns"),
        ("score;label\n1.234;1\n", {}, "line 2: score '1.234'.*thousands"),
        ('score,label\n7,0\n"1,234",1\n"2,345",1\n', {}, "line 3: score '1,234'.*--decimal"),
        ("score,label,timestamp\n1,1,03/04/2026 09:30\n", {}, "line 2.*--time-format.*%Y %H:%M'"),
        ("score,label,timestamp\n1,1,26/03/15\n", {}, "the year first"),
        (CLEAN, {"time_format": "%Q"}, "not a strptime format"),
        ("score,label\n1,é\n".encode("cp1252"), {}, "--encoding"),
        (CLEAN, {"encoding": "hex"}, "is not known"),
        (bytes(100), {}, "binary"),
        (gzip.compress(CLEAN.encode())[:-6], {}, "cut short"),
        (b"\x1f\x8bnonsense", {}, "damaged"),
        (SAVED["Parquet"][:-20], {}, "Parquet data is damaged"),
        (SAVED["xlsx"][:-200], {}, "damaged workbook"),
        (workbook([[None] * 9999 + [1], *[[]] * 9999, [1]]), {}, "stray cells"),
        (json.dumps(EVENTS)[:-9], {}, "cut short at item 3"),
        (gzip.compress(b"a" * (9 << 20)), {}, "a line is over 4 MiB"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_gets_one_line_with_the_cause(read, content, options, message):
    with pytest.raises(StreamevalError, match=rf"\A.*scores\[1\]: .*{message}.*\Z"):
        read(content, **options)


def test_another_encoding_is_read_when_named(read):
    assert events(read(CLEAN.encode("utf-16"), encoding="utf-16")[3]) == (EVENTS, {})


def test_an_exact_header_wins(read):
    rows = read(",Score,score,LABEL,Sample Weight\n0,1,2,1,3\n")[0]
    assert rows == {2: {"score": "2", "label": "1", "sample_weight": "3"}}


def test_nested_fields_are_found_by_dotted_path_in_any_case(read):
    nested = [{"Out": {"P": 0.5}, "label": 1}]
    for content in (json.dumps(nested), json.dumps(nested[0]), parquet(pl.DataFrame(nested))):
        rows = read(content, Fields(score="out.p"), ("out.p",))[0]
        assert rows == {1: {"out.p": 0.5, "label": 1}}


def test_a_json_array_is_read_across_blocks(read, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", 7)
    rows, malformed, *_ = read(json.dumps([*EVENTS, 1234567890, *EVENTS]))
    assert (list(rows.values()), malformed) == (EVENTS * 2, [4])


def test_a_workbook_keeps_its_digits_times_and_row_numbers(read):
    rows = [
        ["id", "score", "label", "timestamp"],
        ["007", 1e-12, True, datetime(2026, 3, 1, 9, 30)],
        [8, 1.234, False],
        [9, "0,5", False],
    ]
    result = read(workbook(rows, top=2))
    assert list(result[0]) == [4, 5, 6]
    assert column(result, "id") == ["007", "8", "9"]
    assert column(result, "timestamp")[0] == "2026-03-01 09:30:00"
    assert [event["score"] for event in events(result[3])[0]] == [1e-12, 1.234, 0.5]


def test_rows_sent_as_json_give_what_the_file_gives(read):
    frame = pl.DataFrame(
        {
            "id": [10**17 + number for number in range(400)],
            "score": [0.5, float("nan"), float("inf"), None] * 100,
            "label": [1.0, 0.0, None, float("nan"), 0.0] * 80,
            "timestamp": [datetime(2026, 3, 1, tzinfo=UTC), None] * 200,
        }
    )
    for content in (parquet(frame), frame.write_csv()):
        rows, *_, tables = read(content)
        body = "\n".join(json.dumps(row) for row in rows.values()).encode()
        here = validate(tables, Config(), NOW)
        there = validate(read_json(body, wanted(Config())), Config(), NOW)
        assert here.row_counts.reasons == {"score_not_finite": 200, "score_missing": 40}
        assert there.row_counts.reasons == here.row_counts.reasons
        for part in ("ids", "scores", "labels", "times"):
            np.testing.assert_equal(*(getattr(d.batches[0], part) for d in (here, there)))


@pytest.mark.parametrize("zone", ["UTC", "Europe/Oslo"])
def test_fast_times_agree_with_the_scalar_rule(zone):
    days = ["2026-03-29", "2026-10-25", "1975-06-01", "2026-02-30", "9999-01-01", "2026-7-1"]
    clocks = ["T02:30:00", " 12:00:00.5", "T23:59:60", " 24:00:00", "T01:02:03.123456789", ""]
    offsets = ["", "Z", "+05:30", "-0800", "+25:00", " UTC"]
    texts = [d + c + o for d in days for c in clocks for o in offsets] * 2 + ["1772357400"]
    fast = Cells(pl.Series(texts)).epochs(ZoneInfo(zone))
    settled = np.isfinite(fast).nonzero()[0]
    assert len(settled) > 40
    expected = [values.timestamp(texts[row], ZoneInfo(zone)) for row in settled]
    assert epoch_microseconds(fast[settled]).tolist() == expected


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (b"score,label\n0.5,1\n", b'0.1,"0"x\n0.7,0\n'),
        (b"p,y\n0.5,1\n", b"\n0.7,0\n"),
        (b'{"score": 0.5}\n', b'\n{"score": 0.7}\n'),
    ],
)
def test_lines_come_out_of_a_pipe_that_is_still_open(monkeypatch, first, then):
    out, into = os.pipe()
    with os.fdopen(out) as stdin, os.fdopen(into, "wb", buffering=0) as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        pipe.write(first)
        with open_file("-", ReadOptions(Fields())) as file:
            tables = iter(file)
            (line,) = next(tables).lines
            pipe.write(then)
            assert (next(tables).lines.tolist(), file.size) == ([line + 2], None)
