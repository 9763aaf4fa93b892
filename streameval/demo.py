"""A lender's story in three acts, played on a real online model with generated applicants."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from math import exp
from threading import Event
from typing import Any

from river import linear_model, optim

from streameval.events.mappings import from_mappings
from streameval.events.validate import wanted
from streameval.monitor.engine import Engine
from streameval.monitor.write.writer import Submission
from streameval.report import Result

_MODEL = "loans"
SETTINGS: dict[str, object] = {
    "evaluate_every": "1s",
    "models": {
        _MODEL: {
            "threshold": 0.25,
            "segments": ["channel"],
            "label_timeout": "2m",
            "windows": {"recent": {"last": 3000}, "5m": {"span": "5m"}, "all": {}},
        }
    },
}

_TICK, _PER_TICK = 0.2, 100  # 500 applications a second
_LABEL_DELAY = 1000  # applications between a score and its outcome
_CHANNELS = {"branch": 1.15, "web": 1.0, "broker": 0.7}  # how telling the features are in each

# Each act: its length in ticks, whether the model learns, and what the audience is told.
_ACTS = (
    (60, True, "The model fits its applicants, and KS is in range."),
    (110, False, "The economy turns, so other things predict default, and the model is frozen."),
    (130, True, "The model is allowed to learn again."),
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
                self._narrate(engine.report(_MODEL, "recent").results[0])
            if stop.wait(_TICK):
                return

    def health(self) -> None:
        return None

    def _narrate(self, result: Result) -> None:
        if (ks := result.metrics["ks"]) is None:
            return
        level = result.alerts[0].severity if result.alerts else None
        line = f"  KS {ks:.2f} {'█' * round(ks * 40):<26} AUC {result.metrics['roc_auc']:.2f}"
        if level:
            line += f"  {level}: KS is below its range"
        elif self._level:
            line += "  the alert has cleared"
        self._say(line, {"critical": "red", "warning": "yellow", None: "green"}[level])
        self._level = level


def story() -> Iterator[tuple[str | None, list[dict[str, object]]]]:
    """For each tick, any news and the events. It repeats, with the economy turning each time."""
    chance = random.Random(7)
    model: Any = linear_model.LogisticRegression(optim.SGD(0.002))
    economies = deque([{"debt": 1.1, "income": -0.8}, {"new_credit": 1.1, "job_years": -0.8}])
    for _ in range(6000):
        model.learn_one(*_applicant(chance, economies[0])[1:])
    numbers, undecided = count(), deque[tuple[int, dict[str, float], bool]]()
    while True:
        for ticks, learning, news in _ACTS:
            if not learning:
                economies.rotate()
            for tick in range(ticks):
                events: list[dict[str, object]] = []
                for _ in range(_PER_TICK):
                    channel, features, defaults = _applicant(chance, economies[0])
                    undecided.append((number := next(numbers), features, defaults))
                    score = model.predict_proba_one(features)[True]
                    events.append({"id": number, "score": score, "channel": channel})
                while len(undecided) > _LABEL_DELAY:
                    number, features, defaults = undecided.popleft()
                    events.append({"id": number, "label": defaults})
                    if learning:
                        model.learn_one(features, defaults)
                yield None if tick else news, events


def _applicant(
    chance: random.Random, economy: dict[str, float]
) -> tuple[str, dict[str, float], bool]:
    channel = chance.choice(list(_CHANNELS))
    features = {name: chance.gauss() for name in ("debt", "income", "new_credit", "job_years")}
    risk = _CHANNELS[channel] * sum(weight * features[name] for name, weight in economy.items())
    return channel, features, chance.random() < 1 / (1 + exp(1.9 - risk))
