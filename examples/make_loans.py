"""Writes loans.csv: half a year of made-up loans, scored by two models and by a scorecard.

From May on, the loans that come through brokers default for reasons that no model has seen.
"""

import csv
import math
import random
from datetime import datetime, timedelta
from pathlib import Path

LOANS = 6000
chance = random.Random(2026)


def probability(logit):
    return 1 / (1 + math.exp(-logit))


def loan(number):
    time = datetime(2026, 1, 1) + timedelta(days=181 * number / LOANS)
    channel = chance.choice(["branch", "broker", "broker", "web"])
    debt, history, unseen = chance.gauss(), chance.gauss(), chance.gauss()
    champion, challenger = -1.9 + 1.2 * debt, -2.0 + 1.2 * debt + 0.6 * history
    risk = -1.9 + 1.3 * unseen if channel == "broker" and time.month >= 5 else challenger
    defaults = chance.random() < probability(risk)
    return {
        "id": number + 1,
        "timestamp": f"{time:%Y-%m-%dT%H:%M}",
        "channel": channel,
        "score": round(probability(champion), 4),
        "challenger": round(probability(challenger), 4),
        "points": round(600 - 30 * champion),
        "label": int(defaults),
    }


loans = [loan(number) for number in range(LOANS)]
with Path(__file__).with_name("loans.csv").open("w", newline="") as file:
    writer = csv.DictWriter(file, loans[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(loans)
