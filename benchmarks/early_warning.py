"""How often the early warning fires in vain, and how soon it tells of a fall.

Each simulated year has a look every day. The outcome window is 120 days, 60 of a day's 3,000
predictions are positive, and the obvious ones are reported sooner.
"""

import os
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr, ndtri

from streameval.stats.ageing import Aged, Spells
from streameval.stats.early_fall import EarlyLooks

DAY, WINDOW, HISTORY = 86400 * 10**6, 120, 240
AUC = 0.86
YEARS = int(os.environ.get("YEARS", "300"))


def simulated(seed, days, auc=AUC, rise=1.0, feed="steady", a_day=3000):
    """The times, scores, positives and the days on which those are known. From the day HISTORY on,
    the model has this `auc`, positives `rise` by a factor, and labels come as `feed` says."""
    chance = np.random.default_rng(seed)
    times = np.sort(chance.uniform(0, days, days * a_day))
    is_late = times >= HISTORY
    rate = np.where(is_late, 0.02 * rise, 0.02)
    if feed == "wandering":  # the true rate moves by some 10% from one fortnight to the next
        rate *= np.exp(0.1 * chance.normal(size=days // 14 + 1))[(times // 14).astype(int)]
    rows = np.flatnonzero(chance.random(len(times)) < rate)
    scores = chance.normal(size=len(times))
    scores[rows] += np.sqrt(2) * ndtri(np.where(is_late[rows], auc, AUC))
    obvious = scores[rows] - np.sqrt(2) * ndtri(AUC)
    sign = -1 if feed == "slower, the obvious last" else 1
    delays = WINDOW * ndtr(-sign * 0.6 * obvious + 0.8 * chance.normal(size=len(rows))) ** 1.5
    if feed.startswith("slower"):
        delays *= np.where(is_late[rows], 2, 1)
    known = times[rows] + delays
    in_files = {
        "monthly files": np.ones(len(rows), bool),
        "monthly from now on": known >= HISTORY,
        "half in monthly files": chance.random(len(rows)) < 0.5,
    }.get(feed, np.zeros(len(rows), bool))
    known = np.where(in_files, np.round(np.ceil(known / 30.4) * 30.4) + 0.9, known)
    if feed == "an outage":
        known = np.where((known > HISTORY + 30) & (known < HISTORY + 55), HISTORY + 55, known)
    return times, scores, rows, known


def first_alarm(days, **scenario):
    """The day after HISTORY on which it first fires, with its finding; or None."""
    times, scores, rows, known = simulated(days=HISTORY + days, **scenario)
    ones = np.ones(len(times))
    spells = Spells.of(rows, np.ones(len(rows), np.int8), (known * DAY).astype(int), rows >= 0)
    looks = EarlyLooks(Aged((times * DAY).astype(int), scores, ones, ones, spells), WINDOW * DAY, 0)
    for day in range(1, days + 1):
        if fall := looks.fall((HISTORY + day) * DAY):
            return day, fall
    return None


FEEDS = (
    "slower",
    "slower, the obvious last",
    "monthly files",
    "monthly from now on",
    "half in monthly files",
    "an outage",
    "wandering",
)


def run() -> Iterator[str]:
    for title, scenario in (
        ("AUC falls by 0.1", {"auc": AUC - 0.1}),
        ("the same, with monthly files", {"auc": AUC - 0.1, "feed": "monthly files"}),
        ("AUC falls by 0.05", {"auc": AUC - 0.05}),
        ("positives rise by half", {"rise": 1.5}),
    ):
        alarms = [first_alarm(WINDOW, seed=seed, **scenario) for seed in range(max(YEARS // 3, 10))]
        days = np.array([alarm[0] if alarm else np.inf for alarm in alarms])
        dates = [abs(alarm[1].since / DAY - HISTORY) for alarm in alarms if alarm]
        yield (
            f"{title}: told after a median of {np.median(days):.0f} days, and within "
            f"{WINDOW // 4} in {np.sum(days <= WINDOW / 4)} of {len(days)} runs; its start is "
            f"dated to within a median of {np.median(dates):.0f} days"
        )
    for feed in ("steady", *FEEDS):
        years = YEARS if feed == "steady" else max(YEARS // 30, 2)
        false = sum(bool(first_alarm(365, seed=seed, feed=feed)) for seed in range(years))
        yield f"no fall, {feed}: a false alarm in {false} of {years} years"
