"""Rows that are empty only because their outcome is not known yet."""

import numpy as np

from streameval.config import Config
from streameval.events.spread import gathered
from streameval.events.table import Table
from streameval.events.values import is_missing
from streameval.sketch.arrays import Mask
from streameval.stats.labels import label_text


def with_a_label(table: Table, config: Config) -> Table:
    """A row with an empty label is an outcome not known yet, and no fault."""
    return table.only(filled(table, config.fields.label, config))


def filled(table: Table, field: str, config: Config) -> Mask:
    """Which rows have a value in the field of the label or of the score."""
    models = config.all_models
    named = (text for model in models for text in model.positive + model.negative + model.classes)
    classes = {*map(label_text, named)}
    for names in config.class_lists:
        table = gathered(table, field, names)
    if field not in table.columns:
        return np.zeros(len(table.lines), np.bool_)
    values, codes = table.columns[field].distinct()
    known = [
        not is_missing(value) or (value is not None and label_text(value) in classes)
        for value in values
    ]
    return np.array(known, np.bool_)[codes]
