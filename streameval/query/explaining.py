"""Listening to an evaluation of files or frames, to explain how two periods in them differ."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streameval.config import Config, ModelConfig
from streameval.config.checks import MAX_FEATURES
from streameval.errors import StreamevalError, shown
from streameval.events.batch import Batch, Coded
from streameval.events.features import as_text, plain
from streameval.events.paths import folded
from streameval.events.rows import feature
from streameval.events.sample import Sample
from streameval.events.table import Table
from streameval.explanations.explain import Context, explanation
from streameval.explanations.explanation import Explanation, Side
from streameval.explanations.period import Period
from streameval.explanations.study import Observed, strata, unfit_by_values
from streameval.ingest.model_writer import Entered
from streameval.query.predictions import Predictions, of_class
from streameval.readers import ReadOptions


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
        self._predictions, self._fields = Predictions("scores", "weights"), Sample()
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
            entered = of_class(entered, self._place_of_class(batch.model))
        new, rows = self._predictions.enter(entered)
        later = np.full(len(rows), self.later) if self._split is None else new.times >= self._split
        self._predictions.extend("later", later)
        if len(rows):
            predicting = batch.take(rows)
            columns = {**predicting.segments, **predicting.features}
            self._fields.add(new.serials, strata(later, new.labels), new.weights, columns)

    def explanation(self, context: Context) -> Explanation:
        settings = self._config.model(self._model or "")
        before = self._observed(context.sides[0], settings, is_later=False)
        after = self._observed(context.sides[1], settings, is_later=True)
        name = next((column for column in before.columns if folded(column) == "batch"), None)
        if name and name not in settings.segments:
            for period in (before, after):
                period.batches = Coded.joined([*map(as_text, period.columns.pop(name))])
        return explanation(
            before, after, replace(context, segments=settings.segments, class_name=self._class_name)
        )

    def _observed(self, side: Side, settings: ModelConfig, *, is_later: bool) -> Observed:
        predictions = self._predictions
        if not (predictions and len(rows := np.flatnonzero(predictions["later"] == is_later))):
            whose = f" of {shown(self._model)}" if self._is_chosen else ""
            raise StreamevalError(f"there are no predictions{whose} in {side.name}")
        whole = Period.of(predictions.as_changes(), rows, settings.higher_is_positive)
        return Observed.of(
            whole, predictions["serials"][rows], self._fields, None, is_later=is_later
        )

    def _place_of_class(self, model: str) -> int:
        if not self._class_name:
            raise StreamevalError("an explanation is of one class: name it with --class")
        settings = self._config.model(model)
        place = settings.place_of(self._class_name)
        self._class_name = settings.classes[place]
        return place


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
            reason = unfit_by_values(name, column) if isinstance(column, Coded) else None
        if len(features) == MAX_FEATURES:
            reason = f"past the limit of {MAX_FEATURES} features"
        if reason:
            left_out[name] = reason
        else:
            features.append(name)
    return tuple(features), left_out
