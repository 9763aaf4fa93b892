"""The monitor's judgement of its own feeds."""

import pytest

from streameval.render import words
from tests.monitor.rig import DAY, HOUR, Rig, with_ks


def check(rig, name, model="default"):
    return next(h for h in rig.engine.evaluation()[0].health if (h.model, h.check) == (model, name))


def levels(rig, name, minutes, events):
    """The level after each minute, in which `events` gives what comes."""
    found = []
    for minute in minutes:
        rig.send(*events(minute))
        rig.time += 60
        found.append(check(rig, name).level)
    return found


def predictions(minute, size=20):
    return [{"id": f"{minute}-{n}", "score": n / size} for n in range(size)]


def labels(minute, size=20, prefix="", strays=0):
    ids = (f"{'x' if n < strays else prefix}{minute}-{n}" for n in range(size))
    return [{"id": each, "label": n % 2} for n, each in enumerate(ids)]


def quiet(folder=None):
    return Rig(folder, defaults={"windows": {"recent": {"last": 1000}}})


@pytest.mark.parametrize(
    ("name", "expect", "limit", "level"),
    [
        ("feed_stale", {}, HOUR, 1),
        ("feed_stale", {"predictions": "10m"}, 600, 2),
        ("labels_stale", {"predictions": "10m"}, 2 * DAY, 1),
        ("labels_stale", {"labels": "9d"}, 9 * DAY, 2),
    ],
)
def test_a_silent_feed_is_critical_only_where_it_is_expected(name, expect, limit, level, tmp_path):
    rig = Rig(tmp_path, defaults={"expect": expect})
    rig.send((0.5, 1))
    rig.time += limit
    assert check(rig, name).level == 0
    rig.time += 1
    assert "has come since 2026-03-01 12:00 UTC" in (stale := check(rig, name)).message
    rig.time += 60
    rig.restart(crash=True)
    assert (stale.level, check(rig, name)) == (level, stale)
    rig.send((0.5, 1))
    assert check(rig, name).level == 0


def test_a_model_that_never_came_is_stale_through_a_restart(tmp_path):
    rig = Rig(tmp_path, models={"default": {}})
    assert check(rig, "feed_stale").level == 0
    rig.time += 901
    assert check(rig, "feed_stale").message.startswith("No prediction has ever come.")
    rig.restart(crash=True)
    assert check(rig, "feed_stale").level == 1


def test_a_first_label_may_still_be_maturing_unless_expect_says_when_it_is_due():
    window = {"all": {"span": "30d", "delay": "90d"}}
    matured = {"expect": {"labels": "2d"}, "windows": window, "alerts": []}
    rig = Rig(models={"matured": matured, "unwatched": {"alerts": []}})
    rig.send(*({"model": m, "id": 1, "score": 1} for m in ("default", "matured", "unwatched")))
    rig.send({"model": "no ids", "score": 1})
    start, seen = rig.time, []
    for days in (1.9, 2.1, 29, 31):
        rig.time = start + days * DAY
        models = "no ids", "default", "matured", "unwatched"
        seen.append([check(rig, "labels_stale", model).level for model in models])
    assert seen == [[1, 0, 0, 0], [1, 0, 2, 0], [1, 0, 2, 0], [1, 1, 2, 0]]


def test_a_stale_count_window_does_not_read_as_ok_but_can_still_alert():
    rig = Rig()
    rig.send(*with_ks(0.5))
    assert words.verdict(rig.result("recent")) == "ok"
    rig.send(*({"id": n, "score": 0.1} for n in range(800)))
    rig.time += 40 * DAY / 2
    assert words.verdict(stale := rig.result("recent")) == "stale"
    assert not stale.checks[0].evaluable
    rig.send(*({"id": n, "label": 1} for n in range(800)))
    assert words.verdict(rig.result("recent")) == "critical"


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 20])
def test_a_broken_join_is_critical_within_the_hour_with_an_id_from_each_side(size, tmp_path):
    rig = quiet(tmp_path)

    def play(minutes, prefix):
        return levels(
            rig,
            "join_failing",
            minutes,
            lambda m: predictions(m + 1, size) + labels(m, size, prefix),
        )

    assert set(play(range(60), "")) == {0}
    assert 30 < play(range(60, 115), "loan-").index(2) < 52
    rig.restart(crash=True)
    message = check(rig, "join_failing").message
    assert f"the id '115-{size - 1}', and a label has 'loan-114-{size - 1}'" in message
    assert play(range(115, 150), "")[-1] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("lead", "strays"), [(0, 3), (5, 3), (28, 0)])
def test_early_labels_and_a_few_strays_are_no_failing_join(lead, strays):
    def events(minute):
        return labels(minute + lead, strays=strays) + predictions(minute) * (minute >= lead)

    assert set(levels(quiet(), "join_failing", range(100), events)) == {0}


def test_a_bad_nightly_file_stands_until_it_is_undone():
    rig = quiet()
    for night, prefix in enumerate(["", "", "loan-"]):
        assert not rig.engine.models or check(rig, "join_failing").level == 0
        rig.send(*predictions(night, 500))
        rig.send(*labels(night, 500, prefix), batch=f"night {night}")
        rig.time += 20 * HOUR
    assert check(rig, "join_failing").message.startswith("500 of 500 recent labels")
    rig.reload(defaults=rig.settings["defaults"] | {"threshold": 0.3})
    rig.maintain()
    assert check(rig, "join_failing").level == 2
    rig.engine.undo("night 2")
    assert check(rig, "join_failing").level == 0


@pytest.mark.parametrize(("prefix", "level"), [("", 1), ("loan-", 2)])
def test_labels_from_before_the_monitor_began_only_warn(prefix, level):
    rig = quiet()
    rig.send(*predictions(900, 100), *labels(1, 100, prefix))
    rig.time += HOUR
    assert check(rig, "join_failing").level == level


@pytest.mark.parametrize(
    ("good", "bad", "level"), [(0, 9, 0), (990, 10, 0), (900, 10, 1), (50, 50, 1), (49, 51, 2)]
)
def test_rejections_count_by_their_share(good, bad, level):
    rig = Rig(models={"default": {}})
    rig.send(*[(0.5, 1)] * good, *[("NaN", 1)] * bad)
    assert check(rig, "rejections").level == level


def test_scores_that_turn_nan_are_critical_in_minutes_though_labels_go_on():
    rig = quiet()

    def play(minutes, **spoilt):
        def events(minute):
            return [each | spoilt for each in predictions(minute + 9)] + labels(minute)

        return levels(rig, "rejections", minutes, events)

    assert set(play(range(60))) == {0}
    assert play(range(60, 80), score="NaN").index(2) < 11
    assert "score_not_finite: score 'NaN'" in check(rig, "rejections").message
    assert play(range(80, 145))[-1] == 0


def test_a_model_with_nothing_but_rejections_is_named_and_can_be_reset():
    rig = Rig()
    rig.send(*[{"model": "nan", "score": float("nan")}] * 20)
    rig.time += 20 * HOUR
    assert check(rig, "rejections", "nan").level == 2
    rig.engine.reset("nan")
    assert (rig.engine.evaluation()[0].health, rig.engine.alert_log.open) == ([], {})


@pytest.mark.parametrize(
    ("scores", "bad_labels", "level"), [([0.5] * 50 + ["NaN"], 120, 1), (["NaN"] * 50, 1, 2)]
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_two_kinds_of_rejection_changes_nothing(scores, bad_labels, level, order):
    rig = quiet()
    parts = (
        [(each, None) for each in scores],
        [*labels(0, 3000), *[{"id": 1, "label": "?"}] * bad_labels],
    )
    for part in parts[::order]:
        rig.send(*part)
        rig.time += 1
    assert check(rig, "rejections").level == level


@pytest.mark.parametrize(("batch", "trickle", "level"), [("", "x", 0), ("x", "", 2)])
def test_a_trickle_of_labels_does_not_outvote_the_batch_beside_it(batch, trickle, level):
    rig = quiet()
    rig.send(
        *(each for minute in range(17) for each in predictions(minute, 3000 if minute < 2 else 10))
    )
    for minute, prefix in enumerate(["", batch, *[trickle] * 15]):
        rig.send(*labels(minute, 3000 if minute < 2 else 10, prefix))
        rig.time += 1200
    assert check(rig, "join_failing").level == level


def test_a_few_bad_rows_after_a_good_batch_do_not_page():
    rig = quiet()
    rig.send(*predictions(0, 3000))
    rig.time += 1000
    rig.send(*[("NaN", 1)] * 20)
    assert max(levels(rig, "rejections", range(70), lambda _: [])) < 2


def test_the_monitors_own_downtime_is_no_silence_of_the_feed(tmp_path):
    rig = Rig(tmp_path, defaults={"expect": {"predictions": "10m"}})
    rig.send((0.5, 1))
    rig.engine.close()
    rig.time += HOUR
    rig.start(rig.settings)
    assert levels(rig, "feed_stale", range(11), lambda _: []) == [0] * 10 + [2]


@pytest.mark.parametrize(("spelt", "level"), [(str.lower, 1), (str.upper, 2)])
def test_long_ids_in_another_case_do_not_look_alike(spelt, level):
    rig = quiet()
    rig.send(*({"id": f"{n:020x}a", "score": 0.5} for n in range(50)))
    rig.send(*({"id": spelt(f"{n:020x}b"), "label": 1} for n in range(50)))
    rig.time += HOUR
    assert check(rig, "join_failing").level == level
