"""A label finds its own prediction, however late, and never another one's."""

from datetime import UTC, datetime

import pytest

from streameval import Monitor
from streameval.errors import StreamevalError
from streameval.ingest import counting
from tests.monitor.rig import DAY, HOUR, START
from tests.programs import run

JANUARY = {"id": "AC1", "timestamp": "2026-01-31", "score": 0.1, "label": 0}
FEBRUARY = {"id": "AC1", "timestamp": "2026-02-28", "score": 0.9, "label": 1}


class Clock:
    time = START

    def __call__(self):
        return self.time


@pytest.fixture
def clock():
    return Clock()


def without(event, *keys):
    return {key: value for key, value in event.items() if key not in keys}


def counts(monitor, model=None):
    result = monitor.report(model, "all").results[0]
    return result.positives, result.negatives, result.unlabelled


def failing(monitor):
    return {check.check for check in monitor.report().health if check.level}


@pytest.mark.parametrize(
    ("settings", "days", "joins"),
    [
        ({}, 31, True),
        ({}, 399, True),
        ({}, 401, False),
        ({"retention": "3y"}, 1000, True),
        ({"keep_events": "1d"}, 29, True),
        ({"label_timeout": "30d"}, 31, False),
    ],
)
def test_a_label_joins_while_its_prediction_is_kept(clock, tmp_path, settings, days, joins):
    config = {"state_dir": str(tmp_path), "defaults": settings}
    with Monitor(config, clock=clock) as monitor:
        monitor.observe_many({"id": n, "score": n / 1000} for n in range(1000))
    clock.time += days * DAY
    with Monitor(config, clock=clock) as monitor:
        receipt = monitor.observe_many({"id": n, "label": n >= 500} for n in range(1000))
        assert receipt.joined == (1000 if joins else 0)


def test_leaving_out_a_short_timeout_joins_late_labels_and_loses_no_prediction(clock, tmp_path):
    """This is also the upgrade from a release whose default was 30 days."""
    config = {"state_dir": str(tmp_path)}
    with Monitor(config | {"defaults": {"label_timeout": "30d"}}, clock=clock) as monitor:
        monitor.observe_many([{"id": "slow", "score": 0.8}, {"id": "again", "score": 0.1}])
        monitor.observe(id="again", label=0)
        clock.time += 35 * DAY
        monitor.observe_many([{"id": "slow", "label": 1}, {"id": "again", "score": 0.9}])
        monitor.observe(id="again", label=1)
        assert counts(monitor) == (1, 1, 1)
    with Monitor(config, clock=clock) as monitor:
        assert counts(monitor) == (2, 1, 0)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (JANUARY, FEBRUARY),
        (JANUARY, FEBRUARY | {"score": 0.1}),
        (JANUARY, FEBRUARY | {"score": 0.1, "label": 0}),
        (JANUARY, FEBRUARY | {"timestamp": "2026-01-31T01:00"}),
        (without(JANUARY, "label"), FEBRUARY),
        (without(JANUARY, "timestamp"), without(FEBRUARY, "timestamp")),
    ],
)
def test_another_prediction_under_one_id_is_rejected_whole(clock, first, second, together):
    monitor = Monitor(clock=clock)
    for events in [[first, second]] if together else [[first], [second]]:
        receipt = monitor.observe_many(events)
    (error,) = receipt.errors
    assert (error.reason, receipt.duplicates, receipt.corrected) == ("id_reused", 0, 0)
    assert "'AC1'" in error.message
    assert "an id of its own" in error.message
    assert counts(monitor) == ((0, 1, 0) if "label" in first else (0, 0, 1))
    assert monitor.observe_many([first]).duplicates == 1


@pytest.mark.parametrize(
    "retry",
    [
        JANUARY | {"timestamp": "2026-01-31T00:00:02"},
        JANUARY | {"timestamp": "2026-01-31T06:00"},
        JANUARY | {"timestamp": "2026-01-31T00:05", "score": 0.12},
        JANUARY | {"score": 0.7},
        without(JANUARY, "timestamp"),
    ],
)
def test_a_retry_is_a_duplicate_and_leaves_the_id_in_use(clock, retry):
    monitor = Monitor(clock=clock)
    monitor.observe_many([JANUARY])
    clock.time += 40 * DAY
    assert monitor.observe_many([retry]).duplicates == 1
    assert monitor.observe(id="AC1", label=1).corrected == 1


def test_an_outcome_may_repeat_its_score_rounded_and_with_a_time_of_its_own(clock):
    monitor = Monitor(clock=clock)
    monitor.observe(id=1, score=0.123456, timestamp="2026-01-01")
    outcome = {"id": 1, "score": 0.1235, "timestamp": "2026-02-20", "label": 1}
    assert monitor.observe(**outcome).joined == 1
    assert monitor.observe(**outcome).duplicates == 1
    assert monitor.observe(**outcome | {"timestamp": "2026-02-27", "label": 0}).corrected == 1


def test_a_chargeback_may_repeat_a_precise_score_with_the_time_of_its_update(clock):
    monitor = Monitor(clock=clock)
    payment = {"id": 1, "score": 0.8312345, "timestamp": "2026-01-01", "label": 0}
    monitor.observe(**payment)
    assert monitor.observe(**payment | {"timestamp": "2026-01-20", "label": 1}).corrected == 1
    assert counts(monitor) == (1, 0, 0)


def test_an_outcome_may_round_points_to_a_whole_number(clock):
    monitor = Monitor(clock=clock)
    monitor.observe(id=1, score=191.6, timestamp="2026-01-01")
    assert monitor.observe(id=1, score=192, timestamp="2026-02-20", label=1).joined == 1


def test_small_scores_are_not_taken_for_one_that_was_rounded(clock):
    monitor = Monitor(clock=clock)
    monitor.observe(id=1, score=0.00001, label=0)
    assert "without its score" in monitor.observe(id=1, score=0.0005, label=1).errors[0].message


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("order", ["S0 S1 L0 L1", "L0 L1 S0 S1", "S0 L0 L1 S1", "S0 L0 S1 L1"])
def test_januarys_score_never_keeps_februarys_label(clock, order, stamped, together):
    months = [month if stamped else without(month, "timestamp") for month in (JANUARY, FEBRUARY)]
    events = [
        without(months[int(month)], "label" if kind == "S" else "score")
        for kind, month in order.split()
    ]
    monitor = Monitor(clock=clock)
    receipts = map(monitor.observe_many, [events] if together else [[event] for event in events])
    assert sum(receipt.rejected for receipt in receipts) > 0
    assert counts(monitor) in ((0, 1, 0), (0, 0, 1))


@pytest.mark.parametrize(
    ("settings", "made", "joins"),
    [
        ({}, None, False),
        ({}, "2026-04-30", False),
        ({}, "2026-02-01", True),
        ({"label_timeout": "90d"}, None, True),
    ],
)
def test_a_label_does_not_join_a_prediction_made_months_after_it(
    clock, tmp_path, settings, made, joins
):
    with Monitor({"state_dir": str(tmp_path), "defaults": settings}, clock=clock) as monitor:
        monitor.observe(id=1, label=1)
        clock.time += 60 * DAY
        assert monitor.observe(id=1, score=0.5, timestamp=made).joined == joins
        live = counts(monitor)
    with Monitor(
        {"state_dir": str(tmp_path), "defaults": settings | {"bins": 99}}, clock=clock
    ) as monitor:
        assert counts(monitor) == live == ((1, 0, 0) if joins else (0, 0, 1))
        monitor.observe(id=1, label=0)
        assert counts(monitor) == (0, 1, 0)


def test_a_label_for_either_of_two_predictions_is_rejected_until_one_is_undone(clock, tmp_path):
    config = {"state_dir": str(tmp_path)}
    with Monitor(config, clock=clock) as monitor:
        monitor.observe_many([without(JANUARY, "label")])
        monitor.observe_many([without(FEBRUARY, "label")], batch="february")
    with Monitor(config | {"defaults": {"bins": 100}}, clock=clock) as monitor:
        assert "could be for either" in monitor.observe(id="AC1", label=1).errors[0].message
        assert counts(monitor) == (0, 0, 1)
        monitor.undo("february")
        assert counts(monitor) == (1, 0, 0)


def test_classes_are_not_paired_with_another_predictions_scores(clock):
    monitor = Monitor({"defaults": {"classes": ["a", "b", "c"]}}, clock=clock)
    first, second = (
        {"id": 1, "score": [0.8, 0.1, 0.1], "label": "a"},
        {"id": 1, "score": [0.2, 0.2, 0.6], "label": "c"},
    )
    receipt = monitor.observe_many([first, second, first])
    assert (receipt.accepted, receipt.rejected, receipt.duplicates) == (1, 1, 1)
    assert monitor.report(window="all").results[0].metrics["accuracy"] == 1


def test_a_challenger_gets_no_label_that_its_champion_rejects(clock):
    monitor = Monitor({"models": {"old": {}, "new": {"challenges": "old"}}}, clock=clock)
    monitor.observe_many([JANUARY, FEBRUARY], model="old")
    monitor.observe_many([without(JANUARY, "label")], model="new")
    assert counts(monitor, "new") == (0, 1, 0)


def test_files_keyed_by_account_are_not_paired_across_months(tmp_path):
    (tmp_path / "scores.csv").write_text(
        "id,timestamp,score\nA,2026-01-31,0.1\nB,2026-01-31,0.2\nA,2026-02-28,0.9\n"
    )
    (tmp_path / "labels.csv").write_text("id,label\nA,0\nB,0\nA,1\n")
    done = run("evaluate", "scores.csv", "--labels", "labels.csv", "--json", cwd=tmp_path)
    assert '"rejected":{"id_reused":3}' in done.stdout.replace(" ", "")
    assert '"positives":0' in done.stdout.replace(" ", "")


@pytest.mark.parametrize("between", [{"positive": "bad", "negative": "good"}, {"indeterminate": 0}])
def test_a_label_cannot_change_its_class_by_way_of_other_settings(tmp_path, between):
    def opened(**labels):
        return Monitor({"state_dir": str(tmp_path), "defaults": labels})

    with opened() as monitor:
        monitor.observe(score=0.1, label=0)
    opened(**{"positive": "1", "negative": "-1"} | between).close()
    with pytest.raises(StreamevalError, match="class of the label '0' has changed"):
        opened(positive="0", negative="2")
    opened().close()


def monthly_files(monitor, clock, months, spelt):
    """Each month brings 200 predictions, and a file of every label so far."""
    for month in months:
        stamp = datetime.fromtimestamp(clock.time, UTC)
        new = range(200 * month, 200 * month + 200)
        monitor.observe_many({"id": f"L{n}", "score": n % 7 / 7, "timestamp": stamp} for n in new)
        clock.time += 20 * DAY
        monitor.observe_many({"id": spelt(n), "label": n % 2} for n in range(new.stop))
        clock.time += HOUR
        yield "join_failing" in failing(monitor)
        clock.time += 11 * DAY


@pytest.mark.parametrize("sample", [128, 1024])
@pytest.mark.parametrize("settings", [{"label_timeout": "30d"}, {"retention": "60d"}])
def test_a_cumulative_file_is_quiet_until_its_new_ids_stop_matching(
    clock, monkeypatch, settings, sample
):
    monkeypatch.setattr(counting, "SAMPLE", sample)
    monitor = Monitor({"defaults": settings}, clock=clock)
    assert not any(monthly_files(monitor, clock, range(7), "L{}".format))
    assert all(monthly_files(monitor, clock, [7], lambda n: f"L{n}" if n < 1400 else f"l-{n}"))


def test_labels_that_are_all_too_late_still_fail_the_join(clock):
    monitor = Monitor({"defaults": {"label_timeout": "10d"}}, clock=clock)
    assert all(monthly_files(monitor, clock, range(3), "L{}".format))
