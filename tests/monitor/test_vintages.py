"""Cohorts at an age, from the labels that were known by then."""

from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from streameval import Monitor
from streameval.errors import StreamevalError
from tests.monitor.rig import DAY

NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
TIMED = {"label_time": "known"}


class Clocked:
    def __init__(self, **config):
        self.day = 0
        self.monitor = Monitor(config, clock=lambda: NEW_YEAR + self.day * DAY)

    def send(self, day, *events, **options):
        self.day = day
        return self.monitor.observe_many(events, **options)

    def positives(self, ages, **options):
        (cohort,) = self.monitor.vintages(every="month", age=ages, **options).cohorts
        return [age and age.positives for age in cohort.ages]


def at(day):
    return NEW_YEAR + day * DAY


@pytest.mark.slow
def test_the_auc_at_an_age_is_that_of_scikit_survival_on_a_real_cohort():
    from sksurv.datasets import load_flchain
    from sksurv.metrics import cumulative_dynamic_auc

    people, outcomes = load_flchain()
    is_followed = outcomes["death"] | (outcomes["futime"] > 1825)
    risks, outcomes = people["kappa"].to_numpy()[is_followed], outcomes[is_followed]
    # Its estimator weighs for those who leave, and before the last age here nobody does.
    expected, _ = cumulative_dynamic_auc(outcomes, outcomes, risks, [180, 365, 1095, 1825])
    rig = Clocked(fields=TIMED)
    rig.send(
        6000,
        *(
            {"id": n, "score": risk, "timestamp": at(0)}
            | ({"label": 1, "known": at(days)} if died else {})
            for n, (risk, (died, days)) in enumerate(zip(risks, outcomes.tolist(), strict=True))
        ),
        backfill=True,
    )
    (cohort,) = rig.monitor.vintages(every="year", age="180d,365d,1095d,1825d").cohorts
    assert [age.metrics["roc_auc"] for age in cohort.ages] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_each_cell_has_the_labels_in_force_at_its_age_whatever_their_order(seed):
    chance, size, now = np.random.default_rng(seed), 900, 130
    made, scores = chance.uniform(0, 89, size), chance.normal(600, 40, size).round()
    weights, shops = chance.choice([1.0, 3.0], size), chance.choice(["a", "b"], size)
    actions = chance.choice(["pass", "block", "let"], size, p=[0.8, 0.1, 0.1])
    labels = [
        (int(n), chance.choice(["B", "B", "G", "I"]), made[n] + chance.uniform(0, 60))
        for n in chance.integers(0, size, 700)
    ]
    labels = [label for label in labels if label[2] < now]
    settings = {"positive": "B", "negative": "G", "indeterminate": "I", "segments": "shop"}
    settings |= {"decisions": {"blocked": "block", "holdout": "let"}, "holdout_rate": 0.5}
    rig = Clocked(
        fields=TIMED | {"decision": "action"}, defaults=settings | {"higher_is_positive": False}
    )
    rig.send(
        now,
        *(
            {"id": n, "score": scores[n], "timestamp": at(made[n]), "shop": shops[n]}
            | {"sample_weight": weights[n], "action": actions[n]}
            for n in range(size)
        ),
    )
    for part in np.array_split(chance.permutation(len(labels)), 5):
        rig.send(
            now,
            *({"id": labels[i][0], "label": labels[i][1], "known": at(labels[i][2])} for i in part),
        )
    found = rig.monitor.vintages(every="month", age=["10d", "30d", "60d"], segment="shop")
    assert len(found.cohorts) == 9
    for cohort in found.cohorts:
        is_member = (at(made) >= cohort.start.timestamp()) & (at(made) < cohort.end.timestamp())
        is_member &= shops == cohort.segment.value if cohort.segment else True
        assert cohort.blocked == (is_member & (actions == "block")).sum()
        for days, age in zip((10, 30, 60), cohort.ages, strict=True):
            in_force = np.full(size, "G")
            for n, label, known in sorted(labels, key=lambda label: label[2]):
                in_force[n] = label if known <= made[n] + days else in_force[n]
            if made[is_member].max() + days > now:
                assert age is None
                continue
            seen = is_member & (actions != "block") & (in_force != "I")
            truth, weighed = (
                in_force[seen] == "B",
                (weights * np.where(actions == "let", 2, 1))[seen],
            )
            assert (age.positives, age.negatives) == (truth.sum(), (~truth).sum())
            assert age.metrics["positive_rate"] == pytest.approx(np.average(truth, weights=weighed))
            assert age.metrics["roc_auc"] == pytest.approx(
                roc_auc_score(truth, -scores[seen], sample_weight=weighed)
            )
            assert all(
                low <= age.metrics[name] <= high for name, (low, high) in age.intervals.items()
            )


def test_ks_at_an_age_is_exact():
    chance, rig = np.random.default_rng(0), Clocked()
    scores, is_bad = chance.normal(size=20_000), chance.random(20_000) < 0.1
    scores += is_bad
    rig.send(0, *({"id": n, "score": score} for n, score in enumerate(scores.tolist())))
    rig.send(5, *({"id": n, "label": 1} for n in np.flatnonzero(is_bad).tolist()))
    rig.day = 9
    young, old, unreached = rig.monitor.vintages(age="1d,7d,14d").cohorts[0].ages
    assert (young.positives, young.metrics["ks"], unreached) == (0, None, None)
    assert old.metrics["ks"] == pytest.approx(ks_2samp(scores[is_bad], scores[~is_bad]).statistic)


def test_a_label_is_as_old_as_its_first_arrival_and_a_correction_counts_from_its_own():
    rig = Clocked()
    rig.send(0, {"id": "early", "label": 1})
    rig.send(1, *({"id": name, "score": 0.5} for name in ("early", "a", "b", "c")))
    rig.send(10, {"id": "a", "label": 1}, {"id": "b", "label": 1})
    rig.send(40, {"id": "a", "label": 1}, {"id": "b", "label": 0})
    rig.day = 70
    assert rig.positives("5d,20d,60d") == [1, 3, 2]
    assert rig.positives("5d,20d,60d", as_of="2025-01-30") == [1, 3, None]


@pytest.mark.parametrize("backfill", [True, False])
def test_history_with_no_time_of_its_own_is_not_aged(backfill):
    rig = Clocked()
    rig.send(100, *({"id": n, "score": n / 9, "timestamp": at(3)} for n in range(9)))
    rig.send(100.01, {"id": 8, "label": 1}, backfill=backfill)
    rig.day = 200
    assert rig.positives("30d,60d,120d") == [None, None, 1]
    assert [hint.code for hint in rig.monitor.vintages(age="30d").hints] == ["undated_labels"]


def test_labels_that_were_cut_off_long_ago_draw_no_flat_line():
    rig = Clocked(fields=TIMED)
    events = (
        {"id": n, "score": n, "timestamp": at(0), "label": 1, "known": at(n / 2)} for n in range(90)
    )
    rig.send(300, *events)
    assert rig.positives("30d,60d") == [61, None]


def test_the_ages_and_cohorts_follow_the_outcome_window_and_versions_are_segments():
    rig = Clocked(fields={"version": "release"}, defaults={"outcome_window": "12mo"})
    for day in range(0, 90, 10):
        rig.send(day, {"score": 0.5, "release": "v1" if day < 40 else "v2"})
    found = rig.monitor.vintages(segment="version")
    assert (found.every, found.ages[0], found.ages[-1]) == ("month", "30d", "365d")
    sizes = {str(key): [part.predictions for part in of] for key, of in found.by_segment().items()}
    assert sizes == {"None": [4, 2, 3], "version = v1": [4], "version = v2": [2, 3]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": "5000"}, "a period of time"),
        ({"age": "soon"}, "not a duration"),
        ({"age": [f"{n}d" for n in range(1, 99)]}, "at most 60"),
        ({"segment": "shop"}, "not kept"),
        ({"as_of": "2031-01-01"}, "still to come"),
        ({"start": "2031-01-01"}, "no prediction"),
        ({"every": "1s", "age": [f"{n}d" for n in range(1, 60)]}, "20,000 figures"),
    ],
)
def test_what_cannot_be_given_is_refused(options, message):
    rig = Clocked()
    rig.send(1, *({"score": 0.5, "timestamp": at(0) + n} for n in range(400)))
    with pytest.raises(StreamevalError, match=message):
        rig.monitor.vintages(**options)
