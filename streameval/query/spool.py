"""Changes that are put aside in a temporary file, for input that cannot be read twice."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from streameval.panes.changes import Changes

_IN_MEMORY = 8 << 20  # bytes


class Spool:
    """It `is_whole` until a write fails, as on a full disk."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - `close` does
        self._places: dict[str, list[int]] = {}  # of each model's changes in the file
        self.is_whole = True

    def add(self, model: str, changes: Changes) -> None:
        if self.is_whole:
            try:
                self._places.setdefault(model, []).append(self._file.seek(0, 2))
                pickle.dump(changes.packed(), self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError:
                self.close()

    def changes(self, model: str) -> Iterator[Changes]:
        for place in self._places.get(model, ()):
            self._file.seek(place)
            yield Changes.unpacked(pickle.load(self._file))

    def close(self) -> None:
        self.is_whole = False
        with suppress(OSError):
            self._file.close()
