import json
from pathlib import Path

import numpy as np
import pytest

from streameval import Evaluator, Monitor, StreamevalError
from streameval.config import parse
from tests.early_warning.population import events, population
from tests.monitor.rig import DAY, START

FIXTURE = Path(__file__).parent.parent / "fixtures" / "reference-v1.json"
MARCH = {"start": "2026-03-01", "end": "2026-04-01"}


def evaluator(scores, labels, **settings):
    made = Evaluator(**settings)
    made.update_many(labels, scores)
    return made


def test_the_reference_of_a_million_events_is_small_and_has_no_list_of_them():
    content = evaluator(*population(1, 1_000_000)).reference()
    overall = json.loads(content)["overall"]
    assert len(content) < 40_000
    assert overall["positives"] + overall["negatives"] == 1_000_000
    assert max(len(value) for value in overall.values() if isinstance(value, list)) < 600


def test_a_reference_names_no_id_and_leaves_out_a_segment_of_a_few_events():
    monitor = Monitor({"defaults": {"segments": ["channel"]}}, clock=lambda: START + DAY)
    monitor.observe_many(events(*population(1, 500), channel="web"))
    monitor.observe_many([{"score": 0.4, "channel": "app"}] * 60)
    monitor.observe(id="customer-17", score=0.5, label=1, channel="branch")
    content = monitor.reference(**MARCH)
    channels = json.loads(content)["segments"]["channel"]
    assert b"customer-17" not in content
    assert {name: "ks" in each["metrics"] for name, each in channels.items()} == {
        "app": False,
        "web": True,
    }


def test_a_reference_of_the_first_format_still_loads_and_means_the_same():
    """It is of four scores with 100 events each, of which 10, 30, 60 and 90 are positive."""
    now = evaluator(np.repeat([0.2, 0.4, 0.6, 0.8], [10, 20, 30, 40]), np.arange(100) % 2)
    metrics = now.result(reference=FIXTURE.read_bytes()).metrics
    shares = np.array([0.1, 0.2, 0.3, 0.4])
    assert metrics["psi"] == pytest.approx(((shares - 0.25) * np.log(shares / 0.25)).sum())
    assert metrics["estimated_precision"] == pytest.approx((18 + 36) / 70)
    assert metrics["estimated_recall"] == pytest.approx((18 + 36) / (1 + 6 + 18 + 36))
    segments = parse({"defaults": {"reference": FIXTURE}}).defaults.reference.segments
    assert segments["channel"]["web"].metrics["recall"] == pytest.approx(150 / 190)


def changed(**keys):
    document = json.loads(FIXTURE.read_bytes())
    overall = document["overall"] | keys.pop("overall", {})
    return json.dumps(document | keys | {"overall": overall}).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (changed(version=4, segments="new"), "newer format 4: upgrade"),
        (changed(format="other"), "is not a reference"),
        (changed(higher_is_positive=False), "same score direction"),
        (changed(overall={"positives": 49}), "49 positives, and min_per_class is 50"),
        (changed(overall={"negatives": 3}), "3 negatives"),
        (changed(overall={"edges": [0.5]}), "differ in length"),
        (changed(overall={"edges": [3, 2, 1]}), "out of order"),
        (changed(overall={"shares": [0.5, 0.5, 0.5, 0]}), "do not add up"),
        (changed(overall={"shares": [0.5, 0.5, 0.5, -0.5]}), "do not add up"),
        (changed()[:-20], "damaged or not a reference"),
        (b"score,label\n0.5,1\n", "damaged or not a reference"),
        (Evaluator().to_bytes(), "damaged or not a reference"),
        (b"", "damaged or not a reference"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_reference_that_does_not_fit_is_refused_with_the_cause(content, cause, tmp_path):
    path = tmp_path / "reference.json"
    path.write_bytes(content)
    with pytest.raises(StreamevalError, match=rf"^models\.credit\.reference: .*{cause}"):
        parse({"models": {"credit": {"reference": path}}})
    with pytest.raises(StreamevalError, match=cause):
        Evaluator().result(reference=content)
    assert path.read_bytes() == content


def test_a_missing_file_is_named_and_a_path_is_not_taken_for_content(tmp_path):
    with pytest.raises(StreamevalError, match=r"cannot read the reference .*gone\.json"):
        parse({"defaults": {"reference": tmp_path / "gone.json"}})
    with pytest.raises(StreamevalError, match="read_bytes"):
        Evaluator().result(reference=str(FIXTURE))


def test_no_reference_is_made_from_too_little_or_from_several_models():
    with pytest.raises(StreamevalError, match="no events"):
        Evaluator().reference()
    with pytest.raises(StreamevalError, match="has 10 positives"):
        evaluator(np.arange(200), np.arange(200) < 10).reference()
    monitor = Monitor(clock=lambda: START)
    for model in "ab":
        monitor.observe_many(events(*population(1, 500)), model=model)
    with pytest.raises(StreamevalError, match="one model"):
        monitor.reference(**MARCH)
    with pytest.raises(StreamevalError, match="no events"):
        monitor.reference("a", start="2026-02-01", end="2026-03-01")
