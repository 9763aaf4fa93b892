"""An explanation of the early warning: young predictions against older ones at the same age."""

import numpy as np

from streameval.explanations.explanation import Explained
from streameval.panes.changes import Changes
from streameval.query.early_warning import Looked
from streameval.query.predictions import within
from streameval.sketch.arrays import Ints

METRIC: Explained = "roc_auc"
NOTE = (
    "Both periods have only the labels that were known at the same ages, and a prediction counts "
    "as negative until it turns positive."
)
_LOOKS = 3  # earlier ones, that make up the earlier period


def at_the_same_age(looked: Looked) -> tuple[Changes, Ints, Ints]:
    """The predictions with the labels of their looks, and the rows of the earlier and the later."""
    assert looked.fall
    fall, aged = looked.fall, looked.history.aged()
    ends = np.zeros(len(aged.times), np.int64)
    for end in (fall.until, *fall.earlier[:_LOOKS]):
        ends[within(aged.times, (end - (fall.until - fall.since) + 1, end + 1))] = end
    predictions = looked.history.predictions.as_changes()._replace(labels=aged.labels_by(ends))
    is_later = ends == fall.until
    return predictions, np.flatnonzero((ends > 0) & ~is_later), np.flatnonzero(is_later)
