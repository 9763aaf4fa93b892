"""A lender's story, played on real models with generated applicants: a release, an incident, and
the vintages of an older book."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, count, cycle
from math import exp
from threading import Event
from typing import Any, NamedTuple

from rich.console import RenderableType
from river import linear_model, optim

from streameval.errors import StreamevalError
from streameval.events.mappings import from_mappings
from streameval.events.validate import wanted
from streameval.ingest.submissions import Submission
from streameval.monitor.engine import Engine
from streameval.query.explain import ExplainRequest, explain
from streameval.query.versions import compare_kept
from streameval.query.vintages import VintageRequest, kept_vintages
from streameval.render import terminal, vintages

Events = list[dict[str, object]]

_MODEL, _WINDOW, _BOOK = "loans", "recent", "mortgages"
# Of each feature: its mean, its spread, and what one spread adds to the log odds of default.
_FEATURES = {
    "income": (52_000, 14_000, -1.5),
    "debt_ratio": (0.35, 0.1, 0.7),
    "job_years": (9, 2.5, -0.4),
}
_INPUTS = {"v1": ("income",), "v2": (*_FEATURES,)}
_CHANNELS = ("branch", "web", "broker")
SETTINGS: dict[str, object] = {
    "evaluate_every": "1s",
    "fields": {"version": "version", "label_time": "known_on"},
    "models": {
        _MODEL: {
            "threshold": 0.25,
            "segments": ["channel"],
            "features": [*_FEATURES, "seconds_on_form"],
            "label_timeout": "2m",
            "windows": {_WINDOW: {"last": 3000}, "5m": {"span": "5m"}, "all": {}},
            "alerts": [{"metric": "ks", "window": _WINDOW, "min": 0.43}],
        },
        _BOOK: {"outcome_window": "12mo", "missing_label": "negative", "windows": {"all": {}}},
    },
}

_TICK, _PER_TICK = 0.2, 100  # 500 applications a second
_LABEL_DELAY = 1000  # applications between a score and its outcome
_DAY, _BOOK_DAYS, _BOOK_PER_DAY, _WORSE_FOR = 86_400, 730, 40, 210


class Act(NamedTuple):
    name: str
    ticks: int
    share_of_v2: float
    news: str


_OPENING = (
    Act("steady", 30, 0, "The model fits its applicants, and KS is in range."),
    Act("release", 105, 0.5, "A release: the version v2 takes half of the applications."),
    Act("promotion", 45, 1, "v2 takes all the applications."),
)
_REPEATED = (
    Act("incident", 120, 1, "The brokers' software is updated, and sends every income as 0."),
    Act("mended", 100, 1, "The brokers' feed is mended."),
)


class Demo:
    def __init__(
        self, say: Callable[[str, str], None], show: Callable[[Iterable[RenderableType]], None]
    ) -> None:
        self._say, self._show = say, show
        self._level: str | None = None
        self._has_shown_vintages = False

    def run(self, engine: Engine, stop: Event) -> None:
        _send(engine, _BOOK, book(engine.now() / 1e6), backfill=True)
        for act, tick, events in story():
            if tick == 0:
                self._say(act.news, "bold")
            _send(engine, _MODEL, events)
            if tick % 15 == 14:
                self._narrate(engine)
            if tick == act.ticks - 1:
                self._conclude(engine, act)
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

    def _conclude(self, engine: Engine, act: Act) -> None:
        """The audience may have reset a model meanwhile, and then there is nothing to show."""
        with suppress(StreamevalError):
            if act.name == "release":
                verdict = compare_kept(engine, _MODEL, ("v1", "v2"))
                self._say(f"  Verdict: {verdict.message}", "cyan")
            elif act.name == "mended" and not self._has_shown_vintages:
                self._has_shown_vintages = True
                self._show_vintages(engine)

    def _show_vintages(self, engine: Engine) -> None:
        zone = engine.config.timezone
        request = VintageRequest.of(zone, "quarter", ["3mo,6mo,9mo,12mo"])
        found = kept_vintages(engine, _BOOK, request)
        self._say("Mortgages take a year to judge, but their vintages compare sooner.", "bold")
        rates, *_ = vintages.tables(found, found.cohorts, zone)
        self._show(terminal.table(rates))
        for hint in found.hints:
            if hint.code == "early_fall":
                self._say(f"  {hint.message}", "yellow")


def _send(engine: Engine, model: str, events: Events, *, backfill: bool = False) -> None:
    decoded = engine.decode([from_mappings(events, wanted(engine.config))], model)
    engine.submit(Submission(decoded, "demo", backfill))


def story() -> Iterator[tuple[Act, int, Events]]:
    """Each tick of each act, with its events. The incident comes again and again."""
    chance = random.Random(7)
    models: dict[str, Any] = {
        version: linear_model.LogisticRegression(optim.SGD(0.005)) for version in _INPUTS
    }
    for _ in range(6000):
        features, defaults = _applicant(chance)
        for version, model in models.items():
            model.learn_one(_scaled(features, _INPUTS[version]), defaults)
    numbers, outcomes = count(), deque[dict[str, object]]()

    def application(act: Act) -> dict[str, object]:
        (features, defaults), channel = _applicant(chance), chance.choice(_CHANNELS)
        if act.name == "incident" and channel == "broker":
            features["income"] = 0
        version = "v2" if chance.random() < act.share_of_v2 else "v1"
        score = models[version].predict_proba_one(_scaled(features, _INPUTS[version]))[True]
        # The update also slows the form. That drifts hard, and does no harm.
        seconds = round(chance.lognormvariate(6 if act.name == "incident" else 5, 0.5))
        known = {"id": next(numbers), "channel": channel, "seconds_on_form": seconds}
        outcomes.append({"id": known["id"], "label": defaults})
        return {**known, **features, "score": score, "version": version}

    for act in chain(_OPENING, cycle(_REPEATED)):
        for tick in range(act.ticks):
            events = [application(act) for _ in range(_PER_TICK)]
            events += (outcomes.popleft() for _ in range(len(outcomes) - _LABEL_DELAY))
            yield act, tick, events


def book(now: float) -> Events:
    """Two years of mortgages, and their defaults so far. The latest ones default twice as often."""
    chance, events = random.Random(8), Events()
    for number in range(_BOOK_DAYS * _BOOK_PER_DAY):
        age, score = _BOOK_DAYS - number / _BOOK_PER_DAY, _probability(chance.gauss(-3, 1.2))
        events.append({"id": number, "timestamp": now - age * _DAY, "score": score})
        wait = chance.triangular(15, 365, 90)
        if chance.random() < (2 if age < _WORSE_FOR else 1) * score and wait < age:
            events.append({"id": number, "label": 1, "known_on": now - (age - wait) * _DAY})
    return events


def _applicant(chance: random.Random) -> tuple[dict[str, float], bool]:
    features = {
        name: abs(chance.gauss(mean, spread)) for name, (mean, spread, _) in _FEATURES.items()
    }
    risk = sum(_FEATURES[name][2] * value for name, value in _scaled(features, _FEATURES).items())
    return features, chance.random() < _probability(risk - 2.2)


def _scaled(features: dict[str, float], names: Iterable[str]) -> dict[str, float]:
    return {name: (features[name] - _FEATURES[name][0]) / _FEATURES[name][1] for name in names}


def _probability(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds))
