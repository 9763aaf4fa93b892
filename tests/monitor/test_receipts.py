"""What a sender is told of its own rows."""

import gzip
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streameval import Monitor
from streameval.ingest import submissions
from streameval.storage import state_file
from tests.monitor.rig import DAY, Rig


def fates(receipt):
    return receipt.accepted, receipt.duplicates, receipt.joined, receipt.corrected, receipt.waiting


def warnings(receipt):
    return {each.code: each for each in receipt.warnings}


@pytest.mark.parametrize("seed", range(5))
def test_each_receipt_of_a_shared_commit_tells_of_its_own_rows(seed, monkeypatch):
    monkeypatch.setattr(submissions, "_MERGED_ROWS", 25)
    chance, rig, scored, labels = random.Random(seed), Rig(), set(), {}
    parts = [{"score": 0.5}, {"label": 0}, {"label": 1}, {"score": 0.5, "label": 1}]
    groups, expected = [], []
    for _ in range(12):
        events = [{"id": chance.randrange(60), **chance.choice(parts)} for _ in range(10)]
        seen, duplicates, joined, corrected = scored | labels.keys(), 0, 0, 0
        for event in events:
            key, label = event["id"], event.get("label")
            new_score, new_label = (
                "score" in event and key not in scored,
                label not in (None, labels.get(key)),
            )
            duplicates += not (new_score or new_label)
            joined += (new_score and key in labels) or (
                new_label and key in scored and key not in labels
            )
            corrected += new_label and key in labels and not new_score
            scored |= {key} if new_score else set()
            labels |= {key: label} if new_label else {}
        waiting = len((scored ^ labels.keys()) - seen)
        groups.append(
            rig.submission(
                [each | {"id": chance.choice(["{}", "{}.0"]).format(each["id"])} for each in events]
            )
        )
        expected.append((10 - duplicates, duplicates, joined, corrected, waiting))
    assert list(map(fates, rig.engine.commit(groups))) == expected


def test_labels_that_find_nothing_are_shown_an_id_from_each_side():
    rig = Rig()
    rig.send({"id": "000101", "score": 0.5})
    receipt = rig.send(*({"id": n, "label": 1} for n in range(1000)))
    assert fates(receipt) == (1000, 0, 0, 0, 1000)
    assert "'000101', and a label has '999'" in warnings(receipt)["unmatched_labels"].message


@pytest.mark.parametrize("newer", [[], [{"id": "newer", "score": 0.5}]])
@pytest.mark.parametrize(("days", "is_named"), [(29, False), (31, True)])
def test_labels_that_find_nothing_are_told_of_predictions_that_timed_out(newer, days, is_named):
    rig = Rig(defaults={"label_timeout": "30d"})
    rig.send({"id": "early", "score": 0.5})
    rig.time += days * DAY
    for event in newer:
        rig.send(event)
    receipt = rig.send({"id": "early" if is_named else "other", "label": 1})
    assert ("label_timeout (30d)" in warnings(receipt)["unmatched_labels"].message) == is_named
    rig.reload(defaults={"label_timeout": "60d"})
    rig.maintain()
    assert rig.result().positives == is_named


def test_a_label_for_a_model_with_no_predictions_earns_a_warning(caplog):
    rig = Rig()
    rig.send({"model": "credit", "id": 1, "score": 0.5})
    warning = warnings(rig.send({"model": "credti", "id": 1, "label": 1}))["no_predictions"]
    assert (warning.model, warning.rows) == ("credti", 1)
    assert "did you mean 'credit'" in warning.message in caplog.text
    assert "no_predictions" in [hint.code for hint in rig.result(model="credti").hints]
    assert not rig.send({"model": "credti", "id": 1, "score": 1}).warnings
    assert "no_predictions" not in [hint.code for hint in rig.result(model="credti").hints]


def test_names_that_differ_in_case_or_width_are_pointed_out():
    rig = Rig(defaults={"segments": ["channel"]})
    rig.send(*({"score": 0.5, "channel": name} for name in ("broker", "BROKER", "web", "\uff57eb")))
    (hint,) = (each for each in rig.result().hints if each.code == "similar_segments")
    assert "'broker' and 'BROKER'; channel 'web' and '\uff57eb'" in hint.message
    assert "similar_model" in warnings(rig.send({"model": "Default", "score": 0.5}))


def test_a_whole_number_is_one_segment_as_first_written_but_not_one_model():
    rig = Rig(defaults={"segments": ["grade"]})
    rig.send(*({"score": 0.5, "grade": grade} for grade in ("3.0", 3, "3", "03", "1.10", "1.1")))
    counts = {each.segment.value: each.unlabelled for each in rig.results()[1:]}
    assert counts == {"3.0": 3, "03": 1, "1.10": 1, "1.1": 1}
    rig.send({"model": "2.0", "score": 0.5}, {"model": "2", "score": 0.5})
    assert [feed.model for feed in rig.status().feeds] == ["2", "2.0", "default"]


def test_rejections_are_counted_by_model_within_a_limit(tmp_path):
    rig = Rig(tmp_path, limits={"models": 2})
    rig.send({"model": "real", "score": 1})
    bad = [{"model": name, "score": "x"} for name in ("a", "b", "c", "d", "real")]
    assert [each.model for each in rig.send(*bad).errors] == ["a", "b", "c", "d", "real"]
    rig.send("no event")
    rig.restart(crash=True)
    counts = {model: sum(own.values()) for model, own in rig.status().rejected.items()}
    assert counts == {"a": 1, "b": 1, "(other)": 2, "real": 1, "(none)": 1}
    rig.engine.reset("real")
    assert "real" not in rig.status().rejected
    rig.restart(crash=True)
    assert "real" not in rig.status().rejected


@pytest.mark.parametrize("heavy_first", [False, True])
def test_a_label_that_would_leave_residue_is_refused(heavy_first):
    rig = Rig()
    light = [{"id": n, "score": 0.9, "label": int(n < 389)} for n in range(1000)]
    heavy = [{"id": "heavy", "score": 0.9, "label": 1, "sample_weight": 1e20}]
    for events in (heavy, light) if heavy_first else (light, heavy):
        rig.send(*events)
    receipt = rig.send({"id": "heavy", "label": 0}, {"id": 999, "label": 1})
    assert (receipt.corrected, receipt.rejected) == (1, heavy_first)
    confusion = rig.result().confusion
    assert (confusion.tp, confusion.fp) == (390 + 1e20 * heavy_first, 610)


def test_the_values_of_pandas_and_numpy_never_raise():
    monitor = Monitor({"defaults": {"threshold": 0.7}})
    assert monitor.observe(Score=np.float32(0.7), label=1, id=pd.NA, timestamp=pd.NaT).accepted
    assert monitor.observe(score=0.5, label=pd.Series([1, 0])).errors[0].reason == "label_unknown"
    assert monitor.observe(score=pd.NA, label=1).errors[0].reason == "score_missing"
    assert monitor.report(window="all").results[0].confusion.tp == 1


def test_ids_that_format_1_stored_in_other_spellings_join(tmp_path):
    """It holds predictions 1.0, 2, 3.0, 4e+00 and 007, and labels 3, 4.00, 5.0 and 7 that wait."""
    stored = Path(__file__).parent.parent / "fixtures/state-v1-ids.sqlite.gz"
    (tmp_path / state_file.NAME).write_bytes(gzip.decompress(stored.read_bytes()))
    rig = Rig(tmp_path)
    for _ in range(2):
        feed = rig.feed()
        assert (rig.counts(), feed.events) == ((2, 0, 3), 9)
        assert (feed.waiting, feed.join["joined"]) == ({"prediction": 3, "label": 2}, 2)
        rig.restart(crash=True)
    receipt = rig.send(
        {"id": "1.0", "label": 0}, {"id": "2.0", "label": 0}, {"id": 5, "score": 0.5}
    )
    assert (receipt.joined, rig.counts()) == (3, (3, 2, 1))
    rig.time += 401 * DAY
    assert rig.feed().waiting == {"prediction": 0, "label": 0}
