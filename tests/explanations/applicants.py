"""Trained models, and incidents whose cause is known.

Applicants have correlated numbers, categories and missing values. Some fields are harmless: they
are no inputs of the model and have nothing to do with the outcome, but they drift hard.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS = ["income", "debt", "utilisation", "age", "job_years", "enquiries"]
CATEGORIES = {
    "channel": {"branch": 0.4, "web": 0.4, "broker": 0.2},
    "housing": {"rent": 0.45, "mortgage": 0.35, "own": 0.2},
    "product": {"card": 0.35, "loan": 0.3, "car": 0.2, "overdraft": 0.15},
}
INPUTS = [*NUMBERS, *CATEGORIES]
MODELS = ("logistic", "boosted trees")


def applicants(rng, size):
    """With their true risk as a logit. The features say less about those from brokers."""
    wealth, strain, stage, *own = rng.normal(size=(9, size))
    frame = pd.DataFrame(
        {
            name: rng.choice([*shares], size, p=[*shares.values()])
            for name, shares in CATEGORIES.items()
        }
    )
    frame["housing"] = np.where(wealth + rng.normal(size=size) > 1.7, "own", frame["housing"])
    income, debt = 0.8 * wealth + 0.6 * own[0], 0.7 * strain - 0.3 * wealth + 0.65 * own[1]
    usage, age = 0.7 * strain + 0.7 * own[2], 0.8 * stage + 0.3 * wealth + 0.5 * own[3]
    frame["income"] = np.exp(10.5 + 0.5 * income).round()
    frame["debt"] = expit(debt - 0.8)
    frame["utilisation"] = expit(1.3 * usage)
    frame["age"] = (42 + 11 * age).clip(18, 85).round()
    frame["job_years"] = np.exp(1.3 + 0.6 * stage + 0.5 * own[4]).round(1)
    frame["enquiries"] = rng.poisson(np.exp(0.2 + 0.4 * strain)).astype(float)
    signal = -0.8 * income + 0.7 * debt + 0.6 * usage.clip(-0.5) - 0.3 * age
    signal += 0.25 * (frame["enquiries"] - 1.3) + 0.15 * debt * usage
    signal += frame["housing"].map({"rent": 0.6, "mortgage": -0.2, "own": -0.9})
    is_broker = frame["channel"] == "broker"
    risk = np.where(is_broker, 0.3 * signal + 0.6, signal) - 2.6
    frame.loc[rng.random(size) < 0.02, "income"] = np.nan
    frame.loc[rng.random(size) < 0.1, "job_years"] = np.nan
    frame["region"] = rng.choice([f"region {n}" for n in range(12)], size)
    frame["savings"] = np.exp(8 + wealth + 0.5 * own[5]).round()  # no input, but much like one
    return frame.assign(risk=risk)


def outcomes(rng, risk):
    return (rng.random(len(risk)) < expit(np.asarray(risk))).astype(float)


@cache
def model(kind):
    rng = np.random.default_rng(1)
    frame = applicants(rng, 40_000)
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False), [*CATEGORIES]
    if kind == "logistic":
        numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
        learner = LogisticRegression()
    else:
        numbers = "passthrough"
        learner = HistGradientBoostingClassifier(max_iter=60, max_depth=4, random_state=0)
    columns = make_column_transformer((numbers, NUMBERS), categories)
    return make_pipeline(columns, learner).fit(frame[INPUTS], outcomes(rng, frame["risk"]))


@dataclass
class Later:
    """The later period while an incident is planted. `strength` is between 0 and 1."""

    rng: np.random.Generator
    frame: pd.DataFrame
    strength: float
    score: Callable[[pd.DataFrame], np.ndarray]

    def some(self, within=True):
        return (self.rng.random(len(self.frame)) < self.strength) & within

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def shuffle(self, name, rows):
        self.frame.loc[rows, name] = self.rng.permutation(self.frame.loc[rows, name].to_numpy())

    def scored(self):
        if "score" not in self.frame:
            self.frame["score"] = self.score(self.frame)
        return self.frame

    def part(self):
        frame = self.frame
        return self.pick(
            ("channel", frame["channel"] == "web"),
            ("product", frame["product"] == "car"),
            ("region", frame["region"].isin(["region 3", "region 7"])),
            ("age", frame["age"] < 33),
            ("income", frame["income"] > 50_000),
        )

    def keep(self, chances):
        chances = np.asarray(chances, float)
        self.frame = self.frame[self.rng.random(len(chances)) < chances / chances.max()].copy()


# Each plants an incident, and gives the kind and the fields of which a right answer names one.


def missing(later):
    name = later.pick("income", "debt", "utilisation")
    later.frame.loc[later.some(), name] = np.nan
    return "input", {name}


def stuck(later):
    name, value = later.pick(("income", 0), ("debt", 0.3), ("utilisation", 1), ("housing", "own"))
    later.frame.loc[later.some(), name] = value
    return "input", {name}


def other_units(later):
    name, factor = later.pick(("income", 1 / 12), ("income", 100), ("debt", 100), ("age", 12))
    later.frame.loc[later.some(), name] *= factor
    return "input", {name}


def unseen_values(later):
    rows = later.some()
    later.frame.loc[rows, "housing"] = later.frame.loc[rows, "housing"].str.upper()
    return "input", {"housing"}


def wrong_rows(later):
    later.shuffle(name := later.pick("income", "debt", "utilisation", "housing"), later.some())
    return "input", {name}


def stuck_in_a_slice(later):
    name, (field, rows) = later.pick("debt", "utilisation"), later.part()
    later.frame.loc[later.some(rows), name] = 1
    return "slice", {name, field}


def failing_slice(later):
    field, rows = later.part()
    later.scored()
    later.shuffle(later.pick("score", "label"), later.some(rows))
    return "slice", {field}


def failing_pair(later):
    frame = later.scored()
    rows = later.some((frame["channel"] == "web") & (frame["age"] < 42))
    frame.loc[rows, "score"] = later.rng.choice(frame["score"], rows.sum())
    return "slice", {"channel", "age"}


def mix(later):
    frame = later.frame
    name, grows = later.pick(
        ("channel", frame["channel"] == "broker"), ("debt", frame["debt"].between(0.2, 0.35))
    )
    later.keep(np.where(grows, 1, 1 - 0.9 * later.strength))
    return "mix", {name}


def inverted_labels(later):
    rows = later.some() if later.strength < 1 else slice(None)
    later.frame.loc[rows, "label"] = 1 - later.frame.loc[rows, "label"]
    return "labels", {None}


def immature_labels(later):
    """Those who default early do so for reasons that the model does not see."""
    frame = later.scored()
    is_early = frame["label"] * (1 - frame["score"].rank(pct=True))
    frame.loc[later.rng.random(len(frame)) < 0.9 * later.strength * (1 - is_early), "label"] = (
        np.nan
    )
    return "labels", {None}


def bad_batch(later):
    later.frame["batch"] = [f"day {n}" for n in later.rng.integers(10, 14, len(later.frame))]
    later.shuffle("label", later.some(later.frame["batch"] == "day 12"))
    return "labels", {"batch"}


def changed_world(later):
    frame, noise = later.frame, later.rng.normal(size=len(later.frame))
    kept, risk = 1 - 0.6 * later.strength, frame["risk"] - frame["risk"].mean()
    mixed = kept * risk + np.sqrt(1 - kept**2) * risk.std() * noise
    frame["label"] = outcomes(later.rng, frame["risk"].mean() + mixed)
    return "unexplained", {None}


def noisy_scores(later):
    frame = later.scored()
    noise = later.rng.normal(0, 1.5 * later.strength, len(frame))
    frame["score"] = expit(logit(frame["score"].clip(1e-9, 1 - 1e-9)) + noise)
    return "unexplained", {None}


def nothing(later):
    return None, set()


FAULTS = (
    *(missing, stuck, other_units, unseen_values, wrong_rows),
    *(stuck_in_a_slice, failing_slice, failing_pair, mix),
    *(inverted_labels, immature_labels, bad_batch, changed_world, noisy_scores),
)


def incident(fault, kind, strength, seed, sizes=(20_000, 20_000)):
    """Two frames with a score and a label, the kind of the cause, and its fields."""
    rng = np.random.default_rng(seed)

    def score(frame):
        return model(kind).predict_proba(frame[INPUTS])[:, 1]

    before, after = (applicants(rng, size) for size in sizes)
    for frame, late in ((before, 0), (after, 1)):
        size = len(frame)
        frame["label"] = outcomes(rng, frame["risk"])
        frame["browser"] = rng.choice(
            ["a", "b", "c"], size, p=[[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]][late]
        )
        frame["seconds"] = rng.lognormal(3 + 1.5 * late, 0.7, size)
        frame["release"] = rng.choice([["1.0", "1.1"], ["1.1", "2.0", "2.1"]][late], size)
        frame["referrer"] = np.where(rng.random(size) < 0.05 + 0.5 * late, np.nan, rng.random(size))
    later = Later(rng, after, strength, score)
    cause, fields = fault(later)
    frames = before.assign(score=score(before)), later.scored()
    return *(each.drop(columns="risk") for each in frames), cause, fields
