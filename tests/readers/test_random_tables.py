"""Tables from three writers give their own counts through every way in."""

import csv
import io
import random

import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from streameval.readers import delimited, streams
from streameval.sources.files import log

TEXTS = [
    *("Total", "Sum", "score", "label", "NA", "", " ", "é 华东", '5"', '"', "a,b", "a;b", "a\tb"),
    *("a|b", 'say "hi"', "Flat 2, Block B\n7, High St", "one\r\ntwo", "\n", "0.5", "1,234"),
]
SPOILS = {
    "score": ["x", "NaN", "1.2.3"],
    "label": ["maybe", "7"],
    "timestamp": ["300000000000", "253402300799999999", "31/31/2025", "soon"],
}


def with_csv(columns, delimiter, chance):
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


def with_pandas(columns, delimiter, chance):
    decimal = chance.choice(".,")
    return pd.DataFrame(columns).to_csv(sep=delimiter, index=chance.random() < 0.5, decimal=decimal)


def with_polars(columns, delimiter, chance):
    return pl.DataFrame(columns, strict=False).write_csv(separator=delimiter)


def table(chance):
    size, texts = (
        chance.choice([6, 40, 400]),
        chance.sample(TEXTS, chance.choice([1, 3, len(TEXTS)])),
    )
    scale = chance.choice([1, 1, 800])
    columns = {
        "score": [round(chance.random() * scale, chance.choice([2, 4, 9])) for _ in range(size)],
        "label": [0, 1, 0, 1, *(chance.choice([0, 1, None]) for _ in range(size - 4))],
        "id": [f"k{number}" for number in range(size)],
        "timestamp": [f"2025-03-{chance.randint(1, 28):02} 09:30:00" for _ in range(size)],
        "merchant": chance.choices(texts, k=size),
        "note": chance.choices(texts, k=size),
    }
    return dict(chance.sample(list(columns.items()), len(columns)))


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(each, marks=pytest.mark.slow) for each in range(2, 8))]
)
@pytest.mark.parametrize("write", [with_csv, with_pandas, with_polars])
def test_every_way_in_gives_the_tables_own_counts(ways, monkeypatch, write, seed):
    chance = random.Random(f"{write.__name__}{seed}")
    monkeypatch.setattr(delimited, "_SMALL", chance.choice([0, 1 << 13]))
    columns, delimiter = table(chance), chance.choice(",;\t|~")
    rows = list(zip(columns["score"], columns["label"], strict=True))
    if spoiled := seed % 2:
        field = chance.choice(list(SPOILS))
        columns[field][row := chance.randrange(2, len(rows))] = chance.choice(SPOILS[field])
        del rows[row]
    text, marks = write(columns, delimiter, chance), {"delimiter": "~"} if delimiter == "~" else {}
    monkeypatch.setattr(streams, "BLOCK", len(text) // chance.choice([1, 3, 12]))
    monkeypatch.setattr(log, "_BLOCK", len(text) // chance.choice([1, 12]))

    labels = [label for _, label in rows]
    counts = labels.count(1), labels.count(0), labels.count(None)
    scores, truths = zip(*(row for row in rows if row[1] is not None), strict=True)
    expected = len(rows), 0, spoiled, 0, counts, pytest.approx(roc_auc_score(truths, scores))
    cuts = sorted(chance.choices(range(len(text)), k=6))
    for way in (ways.evaluate, ways.send, ways.post):
        assert way(text, **marks)[:6] == expected, way.__name__
    assert ways.log(text, cuts, **marks)[:6] == expected
