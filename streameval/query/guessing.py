"""Which column of a file is which, and what its labels mean. Each guess comes with its reason."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from streameval.config import Config, Fields
from streameval.config.model import Decisions
from streameval.errors import StreamevalError, shown
from streameval.events import times
from streameval.events.batch import NO_VALUE, Coded, Feature
from streameval.events.features import as_text, commonest
from streameval.events.paths import folded
from streameval.events.spread import spread
from streameval.explanations.fitness import is_empty, unfit_by_values
from streameval.readers import ReadOptions
from streameval.results import Result
from streameval.stats.labels import DEFAULT_LABELS, label_text
from streameval.stats.settings import MAX_CLASSES, read_classes

_NAMES = {
    "label": r"label|target|outcome|actual|truth|true|status|class|default(ed)?|fraud|bad"
    r"|(y|churn|churned|click|clicked)$",
    "score": r"score|prob\w*|pred\w*|pd|p|yhat|points|logit",
    "timestamp": r"time(stamp)?|date(time)?|ts|at|on",
    "id": r"id|uuid|key",
    "label_time": r"(label+(ed)?|outcome|report(ed)?|resolved|confirmed|default(ed)?|chargeback)"
    r"_(at|on|time|date|ts)",
    "version": r"(?<!app_)(?<!os_)(?<!browser_)(version|ver|release)$",
    "decision": r"decision|action|disposition",
}
_DECISIONS = {  # the first that fits holds
    "holdout": r"hold_?out|let_through|control",
    "blocked": r"block|declin|den(y|ied)|reject|refus",
    "flagged": r"review|flag|refer|manual|challenge|step_up",
}
_SEGMENT_VALUES, _SEGMENTS = 12, 3


class Guesses:
    """Fills in what `config` leaves unsaid. The labels are among the `outcomes`.

    `features` are the further columns that could serve as such, and so are `ids`. The `reasons`
    are by setting. What the values of the column `decision` mean is still to be guessed.
    """

    def __init__(
        self,
        config: Config,
        columns: Mapping[str, Feature],
        outcomes: Mapping[str, Feature],
        decision: str | None,
    ) -> None:
        self.config, self._columns, self._outcomes = config, columns, outcomes
        self.reasons: dict[str, str] = {}
        self._column("label_time", _holds_times)
        self._column("label", lambda _, column: 2 <= len(_values(column)) <= MAX_CLASSES)
        self._labels()
        self._column("score", lambda _, column: not isinstance(column, Coded))
        self._column("timestamp", _holds_times)
        self._column("id", lambda name, column: unfit_by_values(name, column) == "an id")
        self.decision = None
        if not self.config.class_lists:
            self._column("version", lambda _, column: len(_values(column)) > 0)
            if not self.config.fields.decision:
                self.decision = decision or next(iter(self._named_like("decision", _is_few)), None)
        self.features, self.ids = self._further_columns()

    def _column(self, role: str, fits: Callable[[str, Feature], bool]) -> None:
        """Where the field has its usual name, and the file has no such column."""
        config, usual = self.config, Fields().as_written()[role]
        reading = ReadOptions.of(config)
        columns = self._outcomes if role.startswith("label") else self._columns
        if config.fields.as_written()[role] != usual or reading.standing_for(
            str(usual), reading.match([*columns])
        ):
            return
        names = self._named_like(role, fits)
        if len(names) == 1:
            self._set_field(
                role, names[0], f"{shown(names[0])} is the one column that is named like it"
            )
        elif role == "score" or (names and role == "label"):
            listed = ", ".join(map(shown, (names or [*columns])[:20]))
            advice = ". If there is one for each class, give --classes" if len(names) > 2 else ""
            raise StreamevalError(
                f"name the {role} with --{role}: it could be any of {listed}{advice}"
            )

    def _named_like(self, role: str, fits: Callable[[str, Feature], bool]) -> list[str]:
        pattern = re.compile(rf"(^|[_.])({_NAMES[role]})($|[_.])")
        columns = self._unused(self._outcomes if role.startswith("label") else self._columns)
        return [
            name
            for name, column in columns.items()
            if pattern.search(_words(name)) and fits(name, column)
        ]

    def _labels(self) -> None:
        config = self.config
        column = {folded(name): outcome for name, outcome in self._outcomes.items()}.get(
            folded(config.fields.label)
        )
        if column is None or config.defaults.positive or config.defaults.classes:
            return
        withdrawn = {*map(label_text, config.defaults.indeterminate)}
        values = [value for value in _values(column) if label_text(value) not in withdrawn]
        if not self._classes(values) and not {*map(label_text, values)} <= DEFAULT_LABELS.keys():
            if len(values) != 2:
                raise StreamevalError(
                    f"the labels are {', '.join(map(shown, values[:12]))}: say which is which with "
                    "--positive and --negative, or give --classes in the order of the scores"
                )
            self.config = config.with_settings(negative=(values[0],), positive=(values[1],))
            self.reasons["positive"] = f"{shown(values[1])} is the rarer label"

    def _further_columns(self) -> tuple[list[str], list[str]]:
        """Choose the segments, and return the features and the ids."""
        unused = self._unused(self._columns)
        kinds = {
            name: unfit_by_values(name, column)
            for name, column in unused.items()
            if not is_empty(column) and name != self.decision
        }
        ids = [name for name, kind in kinds.items() if kind == "an id"]
        usable = {name: unused[name] for name, kind in kinds.items() if not kind}
        few = [name for name, column in usable.items() if _is_few(name, column)]
        if not self.config.defaults.segments:
            self.config = self.config.with_settings(segments=tuple(few[:_SEGMENTS]))
        return [name for name in usable if name not in self.config.defaults.segments], ids

    def _classes(self, labels: list[str]) -> bool:
        """If some pattern has a column of scores for each of three or more labels."""
        names, score = [*self._unused(self._columns)], self.config.fields.score
        if len(labels) < 3:
            return False
        patterns = [
            name[:start] + "*" + name[start:].removeprefix(labels[0])
            for name in names
            for start in range(len(name))
            if name.startswith(labels[0], start)
        ]
        fitting = [pattern for pattern in patterns if {*spread(pattern, labels)} <= {*names}]
        if score != Fields().score:
            fitting = [
                pattern for pattern in fitting if pattern.startswith(score.removesuffix("*"))
            ]
        if len(fitting) != 1:
            return False
        places = dict(zip(labels, map(names.index, spread(fitting[0], labels)), strict=True))
        classes = read_classes(sorted(labels, key=places.__getitem__))
        self.config = self.config.with_settings(classes=classes)
        self._set_field("score", fitting[0], "there is such a column for each label")
        self.reasons["classes"] = "a list of scores must be in this order, that of the columns"
        return True

    def _unused(self, columns: Mapping[str, Feature]) -> dict[str, Feature]:
        taken = {*map(folded, ReadOptions.of(self.config).roles)}
        return {name: column for name, column in columns.items() if folded(name) not in taken}

    def _set_field(self, role: str, name: str, reason: str) -> None:
        self.config = self.config.with_fields(**{role: (name,) if role == "id" else name})
        self.reasons[f"fields.{role}"] = reason


def decision_settings(by_value: Mapping[str, Result]) -> dict[str, object]:
    """The settings `decisions` and `holdout_rate`, from the result of each value of that field."""
    listed: dict[str, list[str]] = {kind: [] for kind in _DECISIONS}
    for value, result in by_value.items():
        kinds = (kind for kind, pattern in _DECISIONS.items() if re.search(pattern, _words(value)))
        if kind := next(kinds, None):
            listed["flagged" if kind == "blocked" and result.positives else kind].append(value)
    held, blocked = (
        sum(by_value[value].events for value in listed[kind]) for kind in ("holdout", "blocked")
    )
    if not blocked:
        listed["flagged"], listed["holdout"] = listed["flagged"] + listed["holdout"], []
    if not any(listed.values()):
        return {}
    decisions = Decisions(**{kind: tuple(values) for kind, values in listed.items()})
    if not decisions.holdout:
        return {"decisions": decisions}
    return {"decisions": decisions, "holdout_rate": float(f"{held / (held + blocked):.2g}")}


def _is_few(_: str, column: Feature) -> bool:
    return isinstance(column, Coded) and 2 <= len(_values(column)) <= _SEGMENT_VALUES


def _words(name: str) -> str:
    return folded(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))


def _values(column: Feature) -> list[str]:
    """The commonest first. Numbers with fractions are no names of anything."""
    if not isinstance(column, Coded) and (np.nan_to_num(column, posinf=0) % 1).any():
        return []
    text = as_text(column)
    if not len(text.codes):
        return []
    return [*commonest(text, np.ones(len(text.codes)), MAX_CLASSES + 1, 1e-9)]


def _holds_times(name: str, column: Feature) -> bool:
    first = [value for value in Coded.of(column).values[:20] if value != NO_VALUE]
    return unfit_by_values(name, column) == "a time" or bool(first and all(map(times.parse, first)))
