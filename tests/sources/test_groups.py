"""A source's own `fields`, its `where` and its `format`."""

import json

import pytest

from streameval.errors import StreamevalError
from streameval.sources import build
from tests.events.served import capture, truth
from tests.monitor.rig import Rig
from tests.programs import wait_for
from tests.sources.feeds import running

SHAPES = [
    {"where": {"kind": "scored"}, "fields": {"id": "request.id", "score": "p", "amount": "sum"}},
    {"where": {"kind": ["paid", "lost"]}, "fields": {"id": "loan", "label": "kind"}},
]
LABELS = {"defaults": {"positive": "lost", "negative": "paid"}, "fields": {"amount": "value"}}
ROWS = [
    {"kind": "scored", "request": {"id": 1}, "p": 0.9, "sum": 30},
    {"kind": "Scored", "request": {"id": 2}, "p": 0.2, "sum": 10},
    {"kind": "health", "score": 0.5, "label": "lost"},
    {"kind": "lost", "loan": 1},
    {"kind": "lost", "loan": 2},
]
LINES = [json.dumps(each) for each in ROWS]
CSV = """kind,request.id,p,sum,loan
scored,1,.9,30,
scored,2,.2,10,
health,,,,
lost,,,,1
lost,,,,2
"""


def drained(rig, rows):
    with running(rig) as source:
        wait_for(lambda: sum(source.health().rows.values()) >= rows)
    return source.health().rows


def assert_joined(rig):
    assert drained(rig, 5) == {"accepted": 4, "duplicate": 0, "rejected": 0, "skipped": 1}
    assert (rig.counts(), rig.result().metrics["amount_recall"]) == ((2, 0, 0), 0.75)


@pytest.mark.parametrize("text", ["\n".join(LINES), CSV], ids=["ndjson", "csv"])
def test_one_log_can_hold_predictions_and_labels_in_different_shapes(tmp_path, text):
    (path := tmp_path / "app.log").write_text(text)
    assert_joined(Rig(sources=[{"type": "file", "path": path} | s for s in SHAPES], **LABELS))


@pytest.mark.slow
def test_so_can_one_topic(cluster):
    cluster.send("t", *LINES)
    (source,) = cluster.settings("t")["sources"]
    assert_joined(Rig(sources=[source | each for each in SHAPES], **LABELS))


def test_a_where_on_a_field_that_no_row_has_is_told(tmp_path, caplog):
    (path := tmp_path / "app.log").write_text(LINES[0])
    drained(Rig(sources=[{"type": "file", "path": path, "where": {"knd": "scored"}}]), 1)
    assert "they have no 'knd'" in caplog.text


def test_sagemakers_folders_are_followed(tmp_path):
    for name, text in {
        "capture": capture("e", "0.9") + capture("f", "0.1"),
        "truth": truth("e", 1),
    }.items():
        (folder := tmp_path / name / "2026" / "02" / "14").mkdir(parents=True)
        (folder / "part.jsonl").write_text(text)
    rig = Rig(sources=[{"type": "file", "path": tmp_path / "**/*.jsonl", "format": "sagemaker"}])
    drained(rig, 3)
    assert rig.counts() == (1, 0, 1)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ([{"fields": {"scor": "p"}}], "did you mean 'score'"),
        ([{"fields": {"score": None}}], "give one value"),
        ([{"fields": {"score": "label"}}], "both 'label'"),
        ([{"fields": {"amount": "sum"}}], "at the top level too"),
        ([{"where": {"kind": None}}], "give the value"),
        ([{}, {"where": {"kind": "a"}}], "takes all these rows"),
        ([{"where": {"k": 1}}, {"where": {"k": 2}, "delimiter": ","}], "the same settings"),
        ([{"delimiter": ";"}, {"delimiter": ","}], "the same settings"),
    ],
)
def test_a_shape_that_cannot_work_is_refused(own, message):
    with pytest.raises(StreamevalError, match=message):
        build(Rig(sources=[{"type": "file", "path": "a"} | each for each in own]).engine.config)
