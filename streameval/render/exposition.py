"""Gauges in columns, and those as Prometheus's text format or as its client's families."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress

import msgspec
from prometheus_client import Metric

Row = tuple[str, dict[str, str], float]  # a family without its prefix, the labels, the value
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Labels:
    """The labels of a series, and their `text` with the space that follows it."""

    __slots__ = ("_with_another", "pairs", "text")

    def __init__(self, pairs: dict[str, str]) -> None:
        texts = (f'{name}="{pairs[name].translate(_ESCAPES)}"' for name in sorted(pairs))
        self.pairs, self.text = pairs, f"{{{','.join(texts)}}} " if pairs else " "
        self._with_another: dict[str, list[Labels]] = {}

    def with_another(self, name: str, values: Sequence[str]) -> list["Labels"]:
        """For each of its values, which must be the same at every call."""
        if name not in self._with_another:
            self._with_another[name] = [Labels(self.pairs | {name: value}) for value in values]
        return self._with_another[name]


@lru_cache(1 << 16)
def labels_of(**pairs: str) -> Labels:
    return Labels(pairs)


class Gauges:
    """For each family, by its name without the prefix, the labels and the values of its series."""

    def __init__(self, helps: Mapping[str, str]) -> None:
        self._helps = helps
        self._labels: dict[str, list[Labels]] = {name: [] for name in helps}
        self._values: dict[str, list[float]] = {name: [] for name in helps}

    def add(self, rows: Iterable[Row]) -> None:
        for name, labels, value in rows:
            self._labels[name].append(labels_of(**labels))
            self._values[name].append(value)

    def add_column(
        self, name: str, labels: Sequence[Labels], values: Sequence[float | None]
    ) -> None:
        """A value that is None has no series."""
        if defined := [value for value in values if value is not None]:
            if len(defined) < len(values):
                labels = [*compress(labels, (value is not None for value in values))]
            self._labels[name] += labels
            self._values[name] += defined

    def add_matrix(
        self,
        name: str,
        labels: Sequence[Labels],
        label: str,
        headings: Sequence[str],
        rows: Iterable[Sequence[float | None]],
    ) -> None:
        """Each row has a value for each of the headings, which are told apart by one more label."""
        cells = chain.from_iterable(of_row.with_another(label, headings) for of_row in labels)
        self.add_column(name, [*cells], [*chain.from_iterable(rows)])

    def rows(self) -> Iterator[Row]:
        for name, values in self._values.items():
            for labels, value in zip(self._labels[name], values, strict=True):
                yield name, labels.pairs, value

    def families(self) -> list[Metric]:
        """For a registry: one for every name, empty or not."""
        found = {
            name: Metric(f"streameval_{name}".removesuffix("_total"), text, _kind(name))
            for name, text in self._helps.items()
        }
        for name, labels, value in self.rows():
            found[name].add_sample(f"streameval_{name}", dict(labels), value)
        return [*found.values()]

    def page(self) -> bytes:
        """The text format. At the limits, the client library takes a second to write it."""
        families = []
        for name, values in self._values.items():
            if values:
                full_name = f"streameval_{name}"
                head = f"# HELP {full_name} {self._helps[name]}\n# TYPE {full_name} {_kind(name)}"
                pieces = [f"\n{full_name}"] * (3 * len(values))
                pieces[1::3] = [labels.text for labels in self._labels[name]]
                pieces[2::3] = _spelt(values)
                families.append(f"{head}{''.join(pieces)}\n".encode())
        return b"".join(families)


def _kind(name: str) -> str:
    return "counter" if name.endswith("_total") else "gauge"


def _spelt(values: Sequence[float]) -> list[str]:
    """JSON's encoder is ten times as quick as `repr`, but has no infinity."""
    floats = [*map(float, values)]
    text = msgspec.json.encode(floats).decode()
    return [*map(repr, floats)] if "null" in text else text[1:-1].split(",")
