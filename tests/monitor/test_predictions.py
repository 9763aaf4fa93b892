"""The table of predictions with their final labels, against a dictionary."""

from itertools import pairwise

import numpy as np
import pytest

from streameval.ingest.model_writer import Entered
from streameval.panes.changes import NEW, NO_CHANGES
from streameval.query.predictions import Predictions


def entered(rows):
    serials, labels, previous = np.array(rows, np.int64).reshape(-1, 3).T
    changes = NO_CHANGES._replace(
        **dict.fromkeys(["scores", "weights"], np.ones(len(rows))),
        **dict.fromkeys(["times", "days", "ranks", "serials"], serials),
        labels=labels.astype(np.int8),
        previous=previous.astype(np.int8),
        segments=np.zeros((len(rows), 0), np.int64),
    )
    return Entered(changes, np.arange(len(rows)))


@pytest.mark.parametrize("seed", range(5))
def test_each_prediction_in_the_spans_has_its_last_label_however_the_rows_are_batched(seed):
    random, rows, expected = np.random.default_rng(seed), [], {}
    for serial in range(100, 700):
        label = int(random.integers(3))
        if random.random() < 0.4:
            rows.append((serial, label, NEW))
            if 200 <= serial < 300 or 400 <= serial < 600:
                expected[serial] = label, serial
        else:  # of any earlier row, even one from before the first
            earlier = int(random.integers(serial))
            rows.append((earlier, label, 0))
            if earlier in expected:
                expected[earlier] = label, serial
    predictions = Predictions(spans=[(200, 300), (400, 600)])
    ends = [0, *sorted(random.integers(len(rows), size=20)), len(rows)]
    for first, stop in pairwise(ends):
        predictions.enter(entered(rows[first:stop]), source=np.arange(first, stop) + 100)
    assert predictions["serials"].tolist() == [*expected]
    assert [*zip(predictions["labels"], predictions["source"], strict=True)] == [*expected.values()]
