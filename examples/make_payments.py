"""Writes the files of the payments guide: four months of made-up payments, which end now.

payments.csv and chargebacks.csv end a day ago. Halfway through today.csv, the version v2 goes live,
and is given the distance from the cardholder's home in metres instead of kilometres.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl

DAYS, PER_DAY = 120, 3000
REVIEW, BLOCK, HOLDOUT_RATE = 0.1, 0.4, 0.05
DAY = np.timedelta64(86_400_000, "ms")
chance = np.random.default_rng(1)
now = np.datetime64(datetime.now(UTC).replace(tzinfo=None), "s")

size = DAYS * PER_DAY
age = np.linspace(DAYS, 0, size)
value, distance, account_days = (chance.lognormal(mean, 1, size) for mean in (3.5, 2, 6))


def risk(distance):
    log_odds = -3.5 + 1.1 * np.log(value) + 0.9 * np.log(distance) - 1.3 * np.log(account_days)
    return 1 / (1 + np.exp(-log_odds))


is_fraud = chance.random(size) < risk(distance)
is_v2 = age < 0.5
distance = np.where(is_v2, 1000 * distance, distance)
score = risk(distance)
is_holdout = chance.random(size) < HOLDOUT_RATE
action = np.select(
    [(score >= BLOCK) & is_holdout, score >= BLOCK, score >= REVIEW],
    ["let_through", "block", "review"],
    "approve",
)
payments = pl.DataFrame(
    {
        "id": np.char.add("p-", np.arange(size).astype(str)),
        "timestamp": now - age * DAY,
        "score": score.round(6),
        "action": action,
        "version": np.where(is_v2, "v2", "v1"),
        "value": value.round(2),
        "country": chance.choice(["DE", "FR", "GB"], size),
        "distance": distance.round(1),
        "account_days": account_days.round(),
    }
)

reported_age = age - 45 * chance.beta(1.5, 4, size)
chargebacks = pl.DataFrame({"id": payments["id"], "label": 1, "reported": now - reported_age * DAY})

for name, table in {
    "payments.csv": payments.filter(age >= 1),
    "chargebacks.csv": chargebacks.filter(is_fraud & (action != "block") & (reported_age >= 1)),
    "today.csv": payments.filter(age < 1),
}.items():
    table.write_csv(name, datetime_format="%Y-%m-%dT%H:%M:%S")
    print(f"{name}: {len(table):,} rows")
