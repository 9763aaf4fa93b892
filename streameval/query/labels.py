"""The label that each prediction of a file has once all its rows have been joined."""

import numpy as np

from streameval.panes.changes import Changes
from streameval.sketch.arrays import UNLABELLED, Ints, Labels


class LatestLabels:
    def __init__(self) -> None:
        self._changes: list[tuple[Ints, Labels]] = []

    def add(self, changes: Changes) -> None:
        self._changes.append((changes.serials, changes.labels))

    def by_serial(self) -> Labels:
        size = max(int(serials.max(initial=0)) for serials, _ in self._changes) + 1
        labels = np.full(size, UNLABELLED, np.int8)
        for serials, new_labels in self._changes:
            labels[serials] = new_labels
        return labels
