"""Mutates sound input, and requires an answer or a clear error: no traceback, and no row lost.

python -m tests.fuzz tables --minutes 10
"""

import argparse
import asyncio
import csv
import faulthandler
import gzip
import io
import json
import logging
import random
import time
import zipfile
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import httpx
import numpy as np
import polars as pl
import xlsxwriter

from streameval import StreamevalError, sources
from streameval.config import load, parse
from streameval.events import times, values
from streameval.events.cells import Cells
from streameval.events.validate import validate
from streameval.readers import ReadOptions, delimited, open_file, streams
from streameval.server.application import Application
from streameval.server.scheduler import Scheduler
from tests.monitor.rig import Rig
from tests.programs import ROOT
from tests.sources.feeds import Logs, append

SETTINGS = {"timezone": "Europe/Berlin", "defaults": {"segments": ["shop", "a.0.b"]}}
TIMES = [
    *("2025-03-30T02:30:00", "2025-10-26 02:30:00.5+05:30", "25/03/2025 9:30 PM", "3/25/25"),
    *("1 Mar 2025", "Sat, March 1st 2025 at 9am", "20250131235959", "1740000000", "2025年3月1日"),
]
PIECES = [
    *('"', '""', ",", ";", "\t", "|", " ", "\n", "\r", "\r\n", "\0", "\ufeff", "\\", "é", "\u2028"),
    *("{", "}", "[", "]", ":", ".", "-", "+", "%", "e", "0", "9" * 30, "1e999", "1,234", "٣", "²"),
    *("NA", "null", "NaN", "Total", "score", "label", "id", "sep=;\n", "\\ud800", "<<: *a", "&a "),
    *("300000000000", "253402300799999999", "0001-01-01", "9999-12-31T23:59:59-23:59", *TIMES),
]
HEADER = ["shop", "id", "score", "label", "timestamp", "sample_weight", "model"]


def mutated(data, chance):
    for _ in range(chance.choice([0, 1, 1, 2, 4, 12])):
        start = chance.randrange(len(data) + 1)
        end, other = start + chance.choice([0, 0, 1, 1, 3, 20]), chance.randrange(len(data) + 1)
        piece = chance.choice(PIECES).encode()
        new = chance.choice([piece, piece, piece * 40, b"", chance.randbytes(1), data[other:][:40]])
        data = data[:start] + new + data[end:]
    return data


def rows(chance):
    return [
        [
            chance.choice(["Esso", "Total", 'a,"b"\nc', "1.0"]),
            chance.choice([chance.randrange(50), "7.0", "NA", None]),
            chance.choice([chance.random(), "0,5", "1.234", "90%", None]),
            chance.choice([0, 1, "yes", None]),
            chance.choice(TIMES),
            chance.choice([1, 0.5, 1e20, None]),
            chance.choice(["a", "A", None]),
        ]
        for _ in range(chance.choice([1, 3, 12]))
    ]


def as_csv(chance):
    writer = csv.writer(text := io.StringIO(), delimiter=chance.choice(",,;\t|"))
    writer.writerows([HEADER, *rows(chance)])
    return text.getvalue().encode()


def as_json(chance):
    events = [dict(zip(HEADER, row, strict=True)) | {"a": [{"b": 1}]} for row in rows(chance)]
    shapes = [
        "\n".join(map(json.dumps, events)),
        json.dumps(events),
        json.dumps(events[0], indent=1),
    ]
    return chance.choice(shapes).encode()


def as_parquet(chance):
    frame = pl.DataFrame(rows(chance), HEADER, orient="row", strict=False)
    frame.with_columns(a=pl.concat_list(pl.struct(b="id"))).write_parquet(data := io.BytesIO())
    return data.getvalue()


def as_workbook(chance):
    """Its sheet is mutated inside the archive, where a checksum does not catch it."""
    with xlsxwriter.Workbook(data := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER, *rows(chance)]):
            sheet.write_row(number, 0, row)
    with zipfile.ZipFile(data) as sound, zipfile.ZipFile(changed := io.BytesIO(), "w") as archive:
        for name in sound.namelist():
            part = sound.read(name)
            archive.writestr(name, mutated(part, chance) if "sheet1" in name else part)
    return changed.getvalue()


def records_in(data):
    """How many rows follow the header, where Python's own readers leave no doubt of it."""
    with suppress(UnicodeError, csv.Error):
        text = data.decode()
        if text.startswith(",".join(HEADER) + "\r\n") and "\ufeff" not in text and ' "' not in text:
            found = list(csv.reader(io.StringIO(text, newline=""), strict=True))
            spans = [row for row in found if {"\r", "\n"} & {*"".join(row)}]
            if spans and any({"score", "label"} & {*row} for row in found[1:]):
                return None  # under a narrower header, a quote that joins lines is a stray one
            if all(len(row) == len(HEADER) and len("".join(row)) < 200 for row in spans):
                return len(found) - 1
    return None


def bodies(folder):
    engine, loop = Rig(**SETTINGS).engine, asyncio.new_event_loop()
    scheduler = Scheduler(engine, lambda: engine.config, [])
    scheduler.started.set_result(scheduler.evaluate())
    transport = httpx.ASGITransport(Application(engine, scheduler))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost")

    def attempt(chance):
        data = mutated(chance.choice([as_csv, as_json])(chance), chance)
        sent = mutated(gzip.compress(data), chance) if chance.random() < 0.05 else data
        response = loop.run_until_complete(client.post("/api/v1/events", content=sent))
        assert response.status_code in (200, 400, 413), response.text
        if sent is data and response.status_code == 200 and (expected := records_in(data)):
            counts = map(response.json().get, ("accepted", "duplicates", "rejected", "skipped"))
            assert sum(counts) == expected, data
        if chance.random() < 0.002:
            scheduler.evaluate()
            assert loop.run_until_complete(client.get("/")).status_code == 200
            for feed in scheduler.status.feeds:
                engine.reset(feed.model)

    return attempt


def tables(folder):
    config, path = parse(SETTINGS), folder / "table"
    reading = ReadOptions(config.fields, config.further_fields, required=("score",))

    def attempt(chance):
        make = chance.choice([as_csv] * 6 + [as_json, as_parquet, as_workbook])
        path.write_bytes(data := mutated(make(chance), chance))
        expected = records_in(data)
        with suppress(StreamevalError), open_file(path, reading) as file:
            decoded = validate(file, config, time.time_ns() // 1000)
            assert expected in (None, decoded.row_counts.rows + sum(map(len, decoded.batches))), (
                data
            )
        if make in (as_csv, as_json) and chance.random() < 0.3:
            (folder / "log").unlink(missing_ok=True)
            logs, cut = Logs(folder, "log"), chance.randrange(len(data) + 1)
            for part in (data[:cut], data[cut:]):
                append(folder / "log", part)
                logs.scan()
            logs.watch.close()
            if expected and logs.health.lag == 0 and b"\0" not in data:
                assert sum(logs.health.rows.values()) == expected, (data, cut)

    return attempt


def moments(folder):
    def attempt(chance):
        zone = ZoneInfo(chance.choice(["UTC", "Europe/Berlin", "Pacific/Kiritimati"]))
        texts = [mutated(chance.choice(TIMES).encode(), chance) for _ in range(300)]
        texts = [text.decode(errors="replace") for text in texts]
        quick = times.epoch_microseconds(Cells(pl.Series(texts)).epochs(zone))
        for text, settled in zip(texts, quick, strict=True):
            assert isinstance(times.parse(text), datetime | None)
            try:
                moment = values.timestamp(text, zone)
            except values.Invalid:
                moment = np.nan
            assert np.isnan(settled) or abs(moment - settled) <= 1, text

    return attempt


def configs(folder):
    samples = [
        path.read_bytes() for path in (ROOT / "config.yaml", *ROOT.glob("examples/*/*.yaml"))
    ]
    samples = [b"".join(x for x in each.splitlines(True) if b"#" not in x[:3]) for each in samples]
    samples = [each for each in samples if b"kafka" not in each]  # its check would connect
    samples.append(b"sources: [{type: file, path: a*, delimiter: ';', decimal: comma}]")

    def attempt(chance):
        (folder / "config.yaml").write_bytes(mutated(chance.choice(samples), chance))
        with suppress(StreamevalError):
            sources.build(load(folder / "config.yaml"))

    return attempt


TARGETS = {"bodies": bodies, "tables": tables, "times": moments, "config": configs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0, help="the first, to repeat a failure")
    given = parser.parse_args()
    logging.disable()
    end = time.monotonic() + 60 * given.minutes
    with TemporaryDirectory() as folder:
        attempt = TARGETS[given.target](Path(folder))
        for seed in count(given.seed):
            chance = random.Random(seed)
            streams.BLOCK, delimited._SMALL = chance.choice(
                [(1 << 22, 1 << 13), (1 << 22, 0), (150, 0)]
            )
            faulthandler.dump_traceback_later(30, exit=True)  # a hang
            try:
                attempt(chance)
            except BaseException as error:
                error.add_note(f"with --seed {seed}")
                raise
            if time.monotonic() > end:
                print(f"{given.target}: {seed + 1 - given.seed:,} attempts, and no fault")
                return


if __name__ == "__main__":
    main()
