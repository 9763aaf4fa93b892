"""Writes tickets.csv: a month of made-up support tickets, routed by a model with three classes.

From 16 March on, the model no longer recognises the bugs that are reported by chat.
"""

import csv
import math
import random
from datetime import date, timedelta
from pathlib import Path

CLASSES = {"billing": 5, "bug": 3, "sales": 2}
TICKETS = 3000
chance = random.Random(2026)

with Path(__file__).with_name("tickets.csv").open("w", newline="") as file:
    rows = csv.writer(file, lineterminator="\n")
    rows.writerow(["timestamp", "channel", "label", *(f"p_{name}" for name in CLASSES)])
    for number in range(TICKETS):
        day = date(2026, 3, 1) + timedelta(days=30 * number // TICKETS)
        channel = chance.choice(["chat", "mail", "phone"])
        (label,) = chance.choices([*CLASSES], [*CLASSES.values()])
        is_missed = label == "bug" and channel == "chat" and day.day >= 16
        seen = "billing" if is_missed else label
        odds = [math.exp(chance.gauss(2.2 * (name == seen), 1)) for name in CLASSES]
        rows.writerow([day, channel, label, *(f"{each / sum(odds):.3f}" for each in odds)])
