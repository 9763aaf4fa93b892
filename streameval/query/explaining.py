"""Listening to an evaluation of files or frames, to explain how two periods in them differ."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streameval.config import Config
from streameval.config.checks import MAX_FEATURES
from streameval.errors import StreamevalError, shown
from streameval.events.batch import Batch, Coded
from streameval.events.features import as_text, plain
from streameval.events.paths import folded
from streameval.events.rows import feature
from streameval.events.table import Table
from streameval.explanations import choice
from streameval.explanations.explain import Context, explanation
from streameval.explanations.explanation import Explanation
from streameval.explanations.gathering import Gathering
from streameval.ingest.model_writer import Entered
from streameval.query.labels import LatestLabels
from streameval.readers import ReadOptions
from streameval.sketch.arrays import POSITIVE


class Explaining:
    """Predictions are of the later period while `later` is set, or if they are from `split` on."""

    def __init__(
        self,
        config: Config,
        model: str | None,
        split: int | None = None,
        class_name: str | None = None,
    ) -> None:
        self._class_name = class_name
        self._config, self._model, self._is_chosen, self._split = config, model, bool(model), split
        self._gathering, self._counts = Gathering(), [0, 0]
        self._labels = LatestLabels()
        self.later = False

    def hear(self, batch: Batch, entered: Entered) -> None:
        self._model = self._model or batch.model
        if batch.model != self._model:
            if self._is_chosen:
                return
            raise StreamevalError(
                f"there are rows of both {shown(self._model)} and {shown(batch.model)}: an "
                "explanation is of one model, so say which with --model"
            )
        if entered.changes.classes or self._class_name:
            entered = self._of_one_class(batch.model, entered)
        self._labels.add(entered.changes)
        new, rows = entered.predictions
        if len(rows):
            predictions = batch.take(rows)
            later = (
                np.full(len(rows), self.later) if self._split is None else new.times >= self._split
            )
            self._counts = [
                count + int((later == side).sum()) for side, count in enumerate(self._counts)
            ]
            columns = {**predictions.segments, **predictions.features}
            self._gathering.add(
                new.serials,
                new.scores,
                new.weights,
                columns,
                later=later,
                positive=new.labels == POSITIVE,
            )

    def explanation(self, context: Context) -> Explanation:
        for side, count in zip(context.sides, self._counts, strict=True):
            if not count:
                whose = f" of {shown(self._model)}" if self._is_chosen else ""
                raise StreamevalError(f"there are no predictions{whose} in {side.name}")
        labels, settings = self._labels.by_serial(), self._config.model(self._model or "")
        before, after = self._gathering.observed(labels, settings.higher_is_positive)
        for name in [column for column in before.columns if folded(column) == "batch"][:1]:
            if name not in settings.segments:
                for period in (before, after):
                    period.batches = Coded.joined([*map(as_text, period.columns.pop(name))])
        return explanation(
            before, after, replace(context, segments=settings.segments, class_name=self._class_name)
        )

    def _of_one_class(self, model: str, entered: Entered) -> Entered:
        if not self._class_name:
            raise StreamevalError("an explanation is of one class: name it with --class")
        settings, changes = self._config.model(model), entered.changes
        place = settings.place_of(self._class_name)
        self._class_name = settings.classes[place]
        return entered._replace(changes=changes.of_class(place)) if changes.classes else entered


def candidates(config: Config, columns: Iterable[str]) -> tuple[str, ...]:
    """The columns that are not read as something else."""
    read = {*ReadOptions.of(config.with_settings(features=())).roles} - {config.fields.amount}
    others = {"", *map(folded, read)}
    firsts: dict[str, str] = {}
    for name in columns:
        firsts.setdefault(folded(name), name)
    return tuple(name for key, name in firsts.items() if key not in others)


def chosen(config: Config, first_rows: Table) -> tuple[tuple[str, ...], dict[str, str]]:
    """The features to read, and those that their first rows already rule out."""
    features, left_out = list[str](), dict[str, str]()
    for name in config.feature_fields:
        reason = None
        if len(first_rows.lines) and (cells := first_rows.columns.get(name)):
            column = plain([feature(cells, config.limits.text_bytes)])
            reason = choice.by_values(name, column) if isinstance(column, Coded) else None
        if len(features) == MAX_FEATURES:
            reason = f"past the limit of {MAX_FEATURES} features"
        if reason:
            left_out[name] = reason
        else:
            features.append(name)
    return tuple(features), left_out
