"""A lender's story in three acts, played on a real model with generated applicants."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from math import exp
from threading import Event
from typing import Any

from river import linear_model, optim

from streameval.errors import StreamevalError
from streameval.events.mappings import from_mappings
from streameval.events.validate import wanted
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.query.explain import ExplainRequest, explain

_MODEL, _WINDOW = "loans", "recent"
# Of each feature: its mean, its spread, and what one spread adds to the log odds of default.
_FEATURES = {
    "income": (52_000, 14_000, -1.5),
    "debt_ratio": (0.35, 0.1, 0.7),
    "job_years": (9, 2.5, -0.4),
}
_CHANNELS = ("branch", "web", "broker")
SETTINGS: dict[str, object] = {
    "evaluate_every": "1s",
    "models": {
        _MODEL: {
            "threshold": 0.25,
            "segments": ["channel"],
            "features": [*_FEATURES, "seconds_on_form"],
            "label_timeout": "2m",
            "windows": {_WINDOW: {"last": 3000}, "5m": {"span": "5m"}, "all": {}},
            "alerts": [{"metric": "ks", "window": _WINDOW, "min": 0.47}],
        }
    },
}

_TICK, _PER_TICK = 0.2, 100  # 500 applications a second
_LABEL_DELAY = 1000  # applications between a score and its outcome

# Each act: its length in ticks, whether the feed is broken, and what the audience is told.
_ACTS = (
    (70, False, "The model fits its applicants, and KS is in range."),
    (150, True, "The brokers' software is updated, and sends every income as 0. Nobody notices."),
    (100, False, "The brokers' feed is mended."),
)


class Demo:
    def __init__(self, say: Callable[[str, str], None]) -> None:
        self._say = say
        self._level: str | None = None

    def run(self, engine: Engine, stop: Event) -> None:
        for tick, (news, events) in enumerate(story()):
            if news:
                self._say(news, "bold")
            decoded = engine.decode([from_mappings(events, wanted(engine.config))], _MODEL)
            engine.submit(Submission(decoded, "demo"))
            if tick % 15 == 14:
                self._narrate(engine)
            if stop.wait(_TICK):
                return

    def health(self) -> None:
        return None

    def _narrate(self, engine: Engine) -> None:
        result = engine.report(_MODEL, _WINDOW).results[0]
        if (ks := result.metrics["ks"]) is None:
            return
        level = result.alerts[0].severity if result.alerts else None
        line = f"  KS {ks:.2f} {'█' * round(ks * 40):<26} AUC {result.metrics['roc_auc']:.2f}"
        if level:
            line += f"  {level}: KS is below its range"
        elif self._level:
            line += "  the alert has cleared"
        self._say(line, {"critical": "red", "warning": "yellow", None: "green"}[level])
        if level and not self._level:
            with suppress(StreamevalError):
                for cause in explain(engine, ExplainRequest(_MODEL, _WINDOW)).causes[:1]:
                    self._say(f"  Why: {cause.summary}", "cyan")
        self._level = level


def story() -> Iterator[tuple[str | None, list[dict[str, object]]]]:
    """For each tick, any news and the events. It repeats."""
    chance = random.Random(7)
    model: Any = linear_model.LogisticRegression(optim.SGD(0.005))
    for _ in range(6000):
        features, defaults = _applicant(chance)
        model.learn_one(_scaled(features), defaults)
    numbers, undecided = count(), deque[dict[str, object]]()
    while True:
        for ticks, is_broken, news in _ACTS:
            for tick in range(ticks):
                events: list[dict[str, object]] = []
                for _ in range(_PER_TICK):
                    (features, defaults), channel = _applicant(chance), chance.choice(_CHANNELS)
                    if is_broken and channel == "broker":
                        features["income"] = 0
                    score = model.predict_proba_one(_scaled(features))[True]
                    # The update also slows the form. That drifts hard, and does no harm.
                    seconds = round(chance.lognormvariate(6 if is_broken else 5, 0.5))
                    known = {"id": next(numbers), "channel": channel, "seconds_on_form": seconds}
                    events.append({**known, **features, "score": score})
                    undecided.append({"id": known["id"], "label": defaults})
                events += (undecided.popleft() for _ in range(len(undecided) - _LABEL_DELAY))
                yield None if tick else news, events


def _applicant(chance: random.Random) -> tuple[dict[str, float], bool]:
    features = {
        name: abs(chance.gauss(mean, spread)) for name, (mean, spread, _) in _FEATURES.items()
    }
    risk = sum(_FEATURES[name][2] * value for name, value in _scaled(features).items())
    return features, chance.random() < 1 / (1 + exp(2.2 - risk))


def _scaled(features: dict[str, float]) -> dict[str, float]:
    return {
        name: (value - _FEATURES[name][0]) / _FEATURES[name][1] for name, value in features.items()
    }
