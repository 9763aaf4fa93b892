"""The lines that a request's rows have in the file they came from, written like 2-40,42-90."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, Self

from streameval.errors import StreamevalError, shown

LONGEST = 2000  # characters, which any proxy passes in a query


class Lines(NamedTuple):
    runs: list[range]

    @classmethod
    def parse(cls, text: str) -> Self:
        ends = [re.fullmatch(r"([0-9]{1,15})-([0-9]{1,15})", run) for run in text.split(",")]
        if len(text) > LONGEST or not all(ends):
            raise StreamevalError(f"lines is {shown(text)}: write it like 2-40,42-90")
        return cls([range(int(match[1]), int(match[2]) + 1) for match in ends if match])

    def of(self, line: int) -> int:
        """From a line of the request to that of the file."""
        place = line - 1
        for run in self.runs:
            if 0 <= place < len(run):
                return run[place]
            place -= len(run)
        return line


def spelt(lines: Sequence[int]) -> str:
    runs = (
        [line for _, line in run] for _, run in groupby(enumerate(lines), lambda at: at[1] - at[0])
    )
    return ",".join(f"{run[0]}-{run[-1]}" for run in runs)
