"""A small lender whose model rests on income and debt."""

import numpy as np
import polars as pl


def loans(size, seed, *, broken=False, first=0):
    """If it is `broken`, brokers send every income as 0."""
    chance = np.random.default_rng(seed)
    income, debt, noise = chance.normal(size=(3, size))
    channel = chance.choice(["branch", "web", "broker"], size)
    labels = chance.random(size) < 1 / (1 + np.exp(1.5 + 1.5 * income - 0.6 * debt))
    income = np.where(broken & (channel == "broker"), -4, income)
    return pl.DataFrame(
        {
            "id": np.arange(first, first + size),
            "score": 1 / (1 + np.exp(1.5 + 1.5 * income - 0.6 * debt)),
            "label": labels.astype(int),
            "channel": channel,
            "income": (10_000 * (income + 4)).round(2),
            "debt": debt.round(4),
            "seconds": (noise + 3 * broken).round(2),
        }
    )


def top(found):
    """Of an Explanation as JSON or as a value."""
    cause = (found if isinstance(found, dict) else found.to_dict())["causes"][0]
    return cause["kind"], cause["field"], cause["value"], cause["also"]


BROKERS = "input", "income", "broker", "channel"
