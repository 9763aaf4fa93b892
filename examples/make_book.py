"""Writes the files of the lender's guide: made-up applications, which end today.

development.csv holds the first half year, with its outcomes. applications.csv and outcomes.csv hold
the rest, up to a week ago. In this_week.csv, brokers send every income as 0.
The loans of the last five months default sooner, for a reason that the scorecard does not see.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl

DAYS, PER_DAY, CUT_OFF = 912, 200, 560
DAY = np.timedelta64(86_400_000, "ms")
chance = np.random.default_rng(1)
now = np.datetime64(datetime.now(UTC).replace(tzinfo=None), "s")

size = DAYS * PER_DAY
age = np.linspace(DAYS, 0, size)
channel = chance.choice(["branch", "broker", "web"], size)
income, debt, history, unseen = chance.normal(size=(4, size))
log_odds = -3 - 0.9 * income + 0.6 * debt - 0.5 * history
true_log_odds = np.where(age < 150, 0.6 * log_odds - 1 + 0.9 * unseen, log_odds)
defaults = chance.random(size) < 1 / (1 + np.exp(-true_log_odds))

is_broken = (age < 7) & (channel == "broker")
scored_log_odds = np.where(is_broken, log_odds + 0.9 * (income + 52 / 14), log_odds)
points = np.round(600 - 20 * (scored_log_odds + np.log(20)) / np.log(2)).astype(int)
applications = pl.DataFrame(
    {
        "id": np.arange(1, size + 1),
        "timestamp": now - age * DAY,
        "points": points,
        "decision": np.where(points <= CUT_OFF, "decline", "accept"),
        "channel": channel,
        "income": np.where(is_broken, 0, (52_000 + 14_000 * income).clip(6000)).astype(int),
        "debt_ratio": (0.35 + 0.1 * debt).clip(0).round(3),
        "years_on_file": (12 + 3 * history).clip(0).round(1),
    }
)

# A default is known when it happens, and a good loan once it is a year old.
wait = np.where(defaults, 30 + 330 * chance.beta(1.5, 2, size), 365)
outcomes = pl.DataFrame(
    {"id": applications["id"], "label": defaults.astype(int), "known_on": now - (age - wait) * DAY}
)

is_booked, is_past = points > CUT_OFF, (age < DAYS - 182) & (age >= 7)
final_labels = pl.when(pl.Series(is_booked)).then(outcomes["label"])
for name, table in {
    "development.csv": applications.with_columns(label=final_labels).filter(age >= DAYS - 182),
    "applications.csv": applications.filter(is_past),
    "outcomes.csv": outcomes.filter(is_past & is_booked & (age - wait >= 7)),
    "this_week.csv": applications.filter(age < 7),
}.items():
    table.write_csv(name, datetime_format="%Y-%m-%dT%H:%M:%S")
    print(f"{name}: {len(table):,} rows")
