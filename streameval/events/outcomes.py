"""Tables that hold nothing but labels."""

from dataclasses import replace
from functools import reduce

import numpy as np

from streameval.config import Config
from streameval.events.spread import gathered
from streameval.events.table import Table
from streameval.events.values import is_missing
from streameval.stats.labels import label_text


def with_a_label(table: Table, config: Config) -> Table:
    """A row with an empty label is an outcome not known yet, and no fault."""
    models = (config.defaults, *config.models.values())
    named = (text for each in models for text in each.positive + each.negative + each.classes)
    classes, rows, label = {*map(label_text, named)}, np.empty(0, np.int64), config.fields.label
    table = reduce(lambda own, names: gathered(own, label, names), config.class_lists, table)
    if label in table.columns:
        values, codes = table.columns[label].distinct()
        known = [not is_missing(v) or (v is not None and label_text(v) in classes) for v in values]
        rows = np.array(known, bool)[codes].nonzero()[0]
    return replace(table.take(rows), skipped=table.skipped + len(table.lines) - len(rows))
