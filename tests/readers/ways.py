"""One CSV text through each way in, as the same few numbers."""

import re
from typing import NamedTuple

from tests.sources.feeds import Logs, append


class Seen(NamedTuple):
    accepted: int
    duplicates: int
    rejected: int
    skipped: int
    counts: tuple[int, int, int]  # positives, negatives, unlabelled
    auc: float | None
    said: str


def seen(rows, result, said):
    result = result if isinstance(result, dict) else result.to_dict()
    counts = result["positives"], result["negatives"], result["unlabelled"]
    return Seen(*rows, counts, result["metrics"]["roc_auc"], said)


def summed(text):
    found = re.search(r"(\S+) accepted, (\S+) duplicates, (\S+) rejected, (\S+) skipped", text)
    return [int(each.replace(",", "")) for each in found.groups()]


class Ways:
    def __init__(self, cli, server, folder, caplog):
        self._cli, self._server, self._folder, self._caplog = cli, server, folder, caplog
        self._used = 0

    def evaluate(self, text, **marks):
        outcome = self._cli("evaluate", self._file(text), "--json", *self._flags(marks))
        return seen(summed(outcome.err), outcome.result, outcome.err)

    def send(self, text, **marks):
        path, model = self._file(text), self._name()
        flags = "--url", self._server.url, "--model", model, *self._flags(marks)
        outcome = self._cli("send", path, *flags)
        return seen(summed(outcome.out), self._result(model), outcome.out + outcome.err)

    def post(self, text, **marks):
        response = self._server.post(text.encode(), model=(model := self._name()), **marks)
        rows = map(response.json().get, ("accepted", "duplicates", "rejected", "skipped"))
        return seen(rows, self._result(model), response.text)

    def log(self, text, cuts=(), **marks):
        """The monitor looks at each cut, and at every other one it is also started again."""
        (folder := self._folder / self._name()).mkdir()
        logs, data = Logs(folder, "app.csv", **marks), text.encode()
        for number, (start, end) in enumerate(zip((0, *cuts), (*cuts, None), strict=True)):
            append(folder / "app.csv", data[start:end])
            logs.scan()
            if number % 2:
                logs.restart()
        assert (logs.health.up, logs.health.lag, logs.health.gaps) == (True, 0, 0)
        logs.watch.close()
        return seen(logs.health.rows.values(), logs.rig.result(), self._caplog.text)

    def _name(self):
        self._used += 1
        return f"{self._folder.name}-{self._used}"

    def _file(self, text):
        (path := self._folder / f"{self._name()}.csv").write_bytes(text.encode())
        return path

    def _flags(self, marks):
        return [each for name, mark in marks.items() for each in (f"--{name}", mark)]

    def _result(self, model):
        result = self._server.report(model=model, window="all")["results"][0]
        self._server.http.delete(f"/api/v1/models/{model}").raise_for_status()
        return result
