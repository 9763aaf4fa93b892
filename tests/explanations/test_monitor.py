"""Explanations from a monitor's kept events, on a fake clock."""

from datetime import datetime, timedelta
from threading import Event
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from msgspec.structs import replace

from streameval import Monitor, StreamevalError, explain
from streameval.events.times import as_datetime
from streameval.notify.receiver_queue import ReceiverQueue
from streameval.notify.receivers import receivers
from streameval.query import explainer
from streameval.query.explain import ExplainRequest
from streameval.query.explainer import Explainer
from streameval.results import Why
from streameval.rules.alert_log import AlertLog
from tests.explanations.loans import BROKERS, loans, top
from tests.monitor.rig import DAY, START, Rig
from tests.programs import wait_for

SETTINGS = {
    "segments": ["channel"],
    "features": ["income", "debt", "seconds"],
    "windows": {"day": {"span": "20h"}, "now": {"last": 3000}, "all": {}},
    "alerts": [{"metric": "ks", "window": "now", "min": 0.45}],
}


class Lender:
    """Each day brings 3,000 predictions, and then their labels in a batch of the day's name."""

    def __init__(self, folder=None, **settings):
        self.time, self.days = START - DAY, []
        stored = {"state_dir": folder} if folder else {}
        self.monitor = Monitor({"defaults": SETTINGS | settings, **stored}, clock=lambda: self.time)

    def day(self, *, broken=False, change=lambda frame: frame):
        number, self.time = len(self.days), self.time + DAY
        self.days.append(frame := change(loans(3000, number, broken=broken, first=3000 * number)))
        self.monitor.observe_many(frame.drop("label").to_dicts())
        self.monitor.observe_many(frame["id", "label"].to_dicts(), batch=f"day {number}")
        self.monitor.report()
        return self


@pytest.mark.slow
def test_days_give_the_answer_of_the_same_rows_as_frames_even_from_sealed_files(tmp_path):
    lender = Lender(tmp_path).day().day().day(broken=True).day(broken=True).day()
    expected = explain(pl.concat(lender.days[:2]), pl.concat(lender.days[2:4]), segments="channel")
    assert list(tmp_path.rglob("*.parquet"))
    found = lender.monitor.explain(start="2026-03-03", end="2026-03-05")
    assert top(found) == BROKERS
    assert found.causes[0].message.startswith(expected.causes[0].summary[:-1])
    assert (found.causes[0].evidence, found.features, found.segments) == (
        expected.causes[0].evidence,
        expected.features,
        expected.segments,
    )
    later = {"start": "2026-03-05", "end": "2026-03-06"}
    mended = lender.monitor.explain(**later, before_start="2026-03-01", before_end="2026-03-02")
    assert (mended.verdict, mended.periods[0].positives) == ("noise", lender.days[0]["label"].sum())


@pytest.mark.slow
@pytest.mark.parametrize("window", ["now", "day"])
def test_an_old_fault_is_set_against_the_healthy_stretch_and_not_against_itself(window):
    lender = Lender(alerts=[{"metric": "ks", "window": window, "min": 0.45}])
    for number in range(9):
        lender.day(broken=number >= 3)
    found = lender.monitor.explain()
    assert top(found) == BROKERS
    assert found.periods[1].name == f"the window '{window}'"
    assert found.periods[0].end <= as_datetime(int((START + 2 * DAY) * 1e6))


def test_an_alert_without_labels_is_set_against_the_time_before_it_began():
    lender = Lender(alerts=[{"metric": "mean_score", "window": "day", "max": 0.4}])
    for number in range(7):
        lender.day(broken=number >= 2, change=lambda frame: frame.with_columns(label=None))
    found = lender.monitor.explain()
    assert (found.metric, found.verdict, top(found)) == ("mean_score", "rose", BROKERS)


@pytest.mark.slow
@pytest.mark.parametrize("spoil", [pl.col("label").shuffle(0), 1 - pl.col("label")])
def test_a_bad_batch_is_named_with_its_undo_and_that_mends_it(spoil):
    lender = Lender(windows={"now": {"last": 9000}}).day().day().day().day()
    lender.day(change=lambda frame: frame.with_columns(label=spoil)).day()
    # A file that repeats those labels changes none, so undoing it would not help.
    lender.monitor.observe_many(lender.days[4]["id", "label"].to_dicts(), batch="again")
    (cause,) = lender.monitor.explain().causes
    assert (cause.kind, cause.value) == ("labels", "day 4")
    assert cause.message.endswith("streameval undo --batch 'day 4'")
    lender.monitor.undo("day 4")
    assert lender.monitor.explain().causes[0].value == "again"
    lender.monitor.undo("again")
    assert lender.monitor.explain().verdict == "noise"


def test_an_input_that_broke_on_the_day_of_one_batch_is_not_put_down_to_the_batch():
    lender = Lender(windows={"now": {"last": 6000}}).day().day().day().day(broken=True)
    assert top(lender.monitor.explain())[1] in ("channel", "income")


def shuffled(name):
    return lambda frame: frame.with_columns(pl.col(name).shuffle(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "advice"),
    [
        (lambda frame: frame.with_columns(label=1 - pl.col("label")), "Its labels look inverted"),
        (shuffled("label"), "No feature can tell"),
        (lambda frame: frame.with_columns(score=1 - pl.col("score")), None),
        (
            lambda frame: frame.with_columns(score=pl.col("score") * pl.col("seconds").abs() ** 4),
            None,
        ),
    ],
)
def test_with_no_features_a_batch_is_blamed_only_as_far_as_the_labels_show(change, advice):
    lender = (
        Lender(features=[], windows={"now": {"last": 6000}}).day().day().day().day(change=change)
    )
    (cause,) = lender.monitor.explain().causes
    assert ("undo" in cause.message, (advice or "") in cause.message) == (bool(advice), True)


def test_where_only_positives_are_reported_no_batch_is_blamed():
    windows = {"now": {"span": "60h", "delay": "1h"}}
    lender = Lender(features=[], missing_label="negative", windows=windows, alerts=[])
    for number in range(7):
        lender.time += DAY
        frame = loans(3000, number, first=3000 * number)
        frame = shuffled("score")(frame) if number > 4 else frame
        lender.monitor.observe_many(frame.drop("label").to_dicts())
        lender.monitor.observe_many(
            frame.filter(label=1)["id", "label"].to_dicts(), batch=f"{number}"
        )
    lender.time += DAY / 3
    assert [cause.kind for cause in lender.monitor.explain().causes] == ["unexplained"]


def test_an_alert_of_a_segment_alone_leads_to_the_healthy_stretch_and_goes_before_a_features():
    alerts = [
        {"metric": "feature_missing", "window": "day", "max": 0.5},
        {"metric": "ks", "window": "now", "min": 0.28, "segments": True, "severity": "warning"},
    ]
    lender = Lender(alerts=alerts, features=["income", "never sent"])
    for number in range(8):
        lender.day(broken=number >= 2)
    assert not lender.monitor.report(window="now").results[0].alerts
    found = lender.monitor.explain()
    assert (found.window, top(found)) == ("now", BROKERS)


@pytest.mark.slow
def test_it_says_when_the_stretch_is_cut_short_and_when_the_earlier_period_is_as_poor():
    lender = Lender(keep_events="2d")
    for number in range(7):
        lender.day(broken=number > 0)
    found = lender.monitor.explain()
    assert found.verdict == "noise"
    assert [note[:15] for note in found.notes] == ["This is partial", "An alert fires "]


def test_the_days_before_are_whole_days_though_the_clocks_change():
    zone = ZoneInfo("Europe/Berlin")
    request = ExplainRequest.of(zone, "m", None, ("2026-03-29", "2026-03-30"), (None, None), "ks")
    assert as_datetime(request.earlier[0]) == datetime(2026, 3, 28, tzinfo=zone)


def test_a_field_that_is_newer_than_the_earlier_events_is_left_out_and_is_not_missing(tmp_path):
    lender = Lender(tmp_path, features=["income"]).day()
    lender.monitor.close()
    lender.monitor = Monitor(
        {"defaults": SETTINGS, "state_dir": tmp_path}, clock=lambda: lender.time
    )
    found = lender.day(broken=True).monitor.explain()
    assert found.left_out == dict.fromkeys(["debt", "seconds"], "not kept for all these events")
    assert top(found) == BROKERS


def test_all_time_is_cut_in_half():
    found = Lender().day().day(broken=True).monitor.explain(window="all")
    assert [side.positives + side.negatives for side in found.periods] == [3000, 3000]


@pytest.mark.parametrize(
    ("settings", "asked", "cause"),
    [
        ({"keep_events": False}, {}, "see the setting keep_events"),
        ({}, {"window": "day"}, "nothing to compare with"),
        ({}, {"model": "other"}, "there is no model 'other'"),
        ({}, {"window": "now", "start": "2026-03-01", "end": "2026-03-02"}, "not both"),
        ({}, {"before_start": "2026-03-01", "before_end": "2026-03-02"}, "overlap"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_the_cause(settings, asked, cause):
    with pytest.raises(StreamevalError, match=cause):
        Lender(**settings).day().monitor.explain(**asked)


@pytest.fixture
def alerted(webhook):
    """A courier with an alert to deliver."""
    rig = Rig(defaults=SETTINGS, notify=[{"url": f"json://{webhook.address}/hook", "wait": "0s"}])
    (receiver,) = receivers(rig.engine.config)
    rig.engine.alert_log.receivers = lambda _: [receiver.name]
    rig.send(*loans(6000, 0).to_dicts(), *loans(3000, 1, broken=True, first=6000).to_dicts())
    rig.engine.evaluation()
    rig.explainer = Explainer(rig.engine)
    rig.courier = ReceiverQueue(rig.engine, receiver, rig.explainer)
    yield rig
    rig.explainer.stop()


def test_the_message_of_an_alert_carries_the_top_cause(alerted, webhook):
    wait_for(lambda: alerted.courier.step() or webhook.got)
    assert "\nWhy: income is stuck at 0 where channel is 'broker'" in webhook.got[0]["message"]


def test_a_slow_explanation_holds_up_neither_the_message_nor_events(alerted, webhook, monkeypatch):
    began, go_on, real = Event(), Event(), explainer.explain
    monkeypatch.setattr(explainer, "explain", lambda *a: (began.set(), go_on.wait(), real(*a))[2])
    alerted.courier.step()
    assert began.wait(10)
    assert alerted.send((0.5, 1)).accepted == 1
    alerted.time += 3
    alerted.courier.step()
    go_on.set()
    assert "Why" not in webhook.got[0]["message"]


def test_one_from_before_the_alert_is_not_used_and_too_many_events_wait_for_a_request(
    alerted, monkeypatch
):
    (alert,), ask = alerted.engine.alert_log.open.values(), alerted.explainer.of_alert
    first = ask(alert, wait=30)
    assert ask(alert) is first
    monkeypatch.setattr(explainer, "UNASKED_ROWS", 8999)
    alerted.time += 60
    second = ask(replace(alert, time=alert.time + timedelta(seconds=1)), wait=30)
    assert (second.explanation, "only on request" in second.problem) == (None, True)


def test_the_cause_is_stored_with_the_alert_and_is_there_after_its_recovery(alerted):
    alerted.explainer.follow_alerts()
    alert_log = alerted.engine.alert_log
    wait_for(lambda: alert_log.listed("default")[0].cause)
    alerted.send(*loans(4000, 2, first=9000).to_dicts())
    alerted.engine.evaluation()
    began, ended = AlertLog(alerted.engine._store).listed("default")
    assert (began.severity, ended.recovered) == ("critical", True)
    message = "income is stuck at 0 where channel is 'broker'."
    assert began.cause == ended.cause == Why(message, "input", "income", "stuck", ["income"])


def test_a_new_cut_off_is_told_from_a_change_in_the_world():
    settings = {"decisions": {"blocked": ["no"]}, "windows": {"all": {}}, "alerts": []}
    monitor = Monitor(
        {"fields": {"decision": "action"}, "defaults": settings}, clock=lambda: START + DAY
    )
    for day, share in enumerate((0.05, 0.2)):
        frame = loans(3000, day, first=3000 * day).drop("label")
        is_blocked = pl.col("score") > pl.col("score").quantile(1 - share)
        action = pl.when(is_blocked).then(pl.lit("no")).otherwise(pl.lit("yes"))
        monitor.observe_many(frame.with_columns(action=action).to_dicts())
    found = monitor.explain(metric="flag_rate")
    assert found.lead.summary.startswith("The same scores now get other decisions")
    assert "20% of the events are flagged, against 5.0%" in found.lead.message


def test_a_change_of_settings_is_told_when_the_events_show_no_change():
    rig = Rig(defaults=SETTINGS)
    rig.send(*loans(6000, 0).drop("timestamp", strict=False).to_dicts())
    rig.engine.evaluation()
    rig.reload(defaults=SETTINGS | {"threshold": 0.9})
    rig.engine.evaluation()
    found = Explainer(rig.engine).answer(
        ExplainRequest("default", window="now", metric="flag_rate")
    )
    assert found.verdict == "noise"
    (note,) = found.notes
    assert note.startswith("Both periods are measured as things stand now. At 2026-03-01")
    assert "threshold" in note
