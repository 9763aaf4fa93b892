import logging

import pytest

from streameval.render import words
from streameval.results import Alert
from tests.monitor.rig import HOUR, Rig, with_ks


def watching(folder=None, **rule):
    rule = {"metric": "ks", "window": "now", "min": 0.2, "max": 0.75} | rule
    defaults = {"windows": {"now": {"span": "60s"}}, "alerts": [rule], "segments": ["channel"]}
    return Rig(folder, defaults=defaults)


def step(rig, ks, per_class=200, seconds=120):
    """The alerts once the window holds just this KS, or with None, nothing."""
    rig.time += seconds
    if ks is not None:
        rig.send(*with_ks(ks, per_class))
    return [(alert.side, alert.severity) for alert in rig.result("now").alerts]


@pytest.mark.parametrize("restarting", [False, True])
def test_an_alert_neither_flaps_nor_resolves_on_no_data(restarting, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    rig, firing = watching(tmp_path), []
    for ks in (0.30, 0.19, 0.205, 0.19, None, 0.19, 0.30):
        firing.append(bool(step(rig, ks)))
        if restarting:
            rig.restart(crash=True)
    assert firing == [False, True, True, True, True, True, False]
    assert [each.split(":")[0] for each in caplog.messages if "KS" in each] == [
        "alert warning",
        "alert cleared",
    ]


@pytest.mark.parametrize(
    ("ks", "expected"),
    [
        (0.2, []),
        (0.75, []),
        (0.18, [("low", "warning")]),
        (0.05, [("low", "critical")]),
        (0.78, [("high", "warning")]),
        (0.95, [("high", "warning")]),
    ],
)
def test_critical_needs_the_whole_interval_outside(ks, expected):
    assert step(watching(), ks) == expected


def test_an_alert_clears_at_exactly_the_margin():
    rig = watching()
    assert [bool(step(rig, ks)) for ks in (0.19, 0.21, 0.76, 0.745, 0.74)] == [1, 0, 1, 1, 0]


def test_an_alert_can_cross_straight_to_the_other_side():
    rig = watching()
    assert [step(rig, ks)[0][0] for ks in (0.19, 0.8, 0.19)] == ["low", "high", "low"]


def test_a_page_does_not_flap_between_the_levels():
    rig = watching()
    levels = [step(rig, ks)[0][1] for ks in (0.16, 0.155, 0.16, 0.18)]
    assert levels == ["warning", "critical", "critical", "warning"]


def test_each_level_must_last_for_as_long_as_the_alert_asks(tmp_path):
    rig, seen = watching(tmp_path, **{"for": "4m"}), []
    for ks in (0.05, 0.05, 0.5, 0.18, 0.18, 0.18, 0.05, 0.05, 0.05, 0.5):
        step(rig, ks)
        seen.append(words.verdict(rig.result("now")))
        rig.restart(crash=True)
    assert seen == [
        "pending",
        "pending",
        "ok",
        "pending",
        "pending",
        *["warning"] * 3,
        "critical",
        "ok",
    ]


def test_severity_fixes_the_level():
    assert step(watching(severity="warning"), 0.0) == [("low", "warning")]
    assert step(watching(severity="critical"), 0.19) == [("low", "critical")]


def test_no_alert_starts_on_too_few_of_a_class():
    rig = watching()
    assert step(rig, 0.0, per_class=49) == []
    assert not rig.result("now").checks[0].evaluable
    assert step(rig, 0.0, per_class=50) != []


def test_a_held_alert_is_let_go_after_hold_counted_from_the_last_verdict():
    rig = watching(hold="2h")
    step(rig, 0.1)
    since = rig.result("now").checks[0].since
    assert step(rig, None)
    assert step(rig, None, seconds=2 * HOUR - 1)
    assert rig.result("now").checks[0].since == since
    assert not step(rig, None, seconds=1)


def test_a_narrow_range_can_clear():
    rig = watching(metric="recall", min=0.995, max=None)
    assert [bool(step(rig, recall, 1000)) for recall in (0.99, 0.998)] == [True, False]


def test_coarse_bins_alone_do_not_page():
    rig = Rig(defaults={"bins": 2})
    rig.send((-1, 0), *((1 + n / 1e6, int(n >= 500)) for n in range(1000)))
    result = rig.result("recent")
    assert (result.metrics["ks"], result.alerts) == (None, [])
    assert result.bounds["ks"][1] > 0.2


@pytest.mark.parametrize(("limit", "severity"), [(0.03, "warning"), (0.05, "critical")])
def test_an_alert_is_critical_only_beyond_its_bounds_and_its_interval(limit, severity):
    rig = Rig(defaults={"bins": 2, "alerts": [{"metric": "ks", "window": "all", "min": limit}]})
    sharing_a_row = ((1 + n / 1e6, int(n >= 500)) for n in range(1000))
    rig.send(*[(-1, 0), (-1, 1)] * 15_000, *sharing_a_row)
    result = rig.result()
    assert result.intervals["ks"][1] < 0.03 < result.bounds["ks"][1]
    assert result.alerts == [Alert("ks", "low", severity)]


@pytest.mark.parametrize("segments", [False, True])
def test_segments_are_judged_only_on_request(segments):
    rig = watching(segments=segments)
    rig.send(*with_ks(0.7, channel="web"), *with_ks(0.0, channel="broker"))
    firing = [result.segment.value for result in rig.results("now") if result.alerts]
    assert firing == ["broker"] * segments


@pytest.mark.parametrize("crash", [False, True])
def test_time_in_which_the_monitor_was_down_does_not_count_towards_for(tmp_path, crash):
    rig = Rig(
        tmp_path,
        defaults={"alerts": [{"metric": "ks", "window": "recent", "min": 0.2, "for": "10m"}]},
    )
    for _ in range(2):
        rig.send(*with_ks(0.05))
        assert words.verdict(rig.result("recent")) == "pending"
        rig.time += 240
    rig.send((0.1, 0))
    (rig.store if crash else rig.engine).close()
    rig.time += 3600
    rig.start(rig.settings)
    rig.restart(crash=True)  # before any evaluation
    seen = []
    for _ in range(3):
        seen.append(words.verdict(rig.result("recent")))
        rig.time += 61
    assert seen == ["pending", "pending", "critical"]
