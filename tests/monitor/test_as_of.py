"""Figures as they stood at an earlier time."""

import numpy as np
import polars as pl
import pytest

from streameval.errors import NotFound
from tests.monitor.test_vintages import Clocked, at


def scored(chance, first, count, day):
    return [
        {"id": n, "score": chance.random(), "timestamp": at(day), "shop": chance.choice(["a", "b"])}
        for n in range(first, first + count)
    ]


def labels(chance, ids):
    return [{"id": n, "label": chance.random() < 0.4} for n in ids]


@pytest.mark.parametrize("sealed", [False, True])
def test_a_report_and_an_export_are_made_again_to_the_digit(tmp_path, sealed):
    chance = np.random.default_rng(0)
    rig = Clocked(defaults={"segments": "shop", "outcome_window": "20d"})
    monitor = rig.monitor
    rig.send(10, *scored(chance, 0, 6000, 9))
    rig.send(35, *scored(chance, 6000, 300, 34), *labels(chance, range(5000)))
    rig.send(36, *labels(chance, range(100)), batch="undone before")
    rig.send(37, *labels(chance, range(100, 900)), batch="undone after")
    monitor.undo("undone before")
    rig.day = 40
    days = {"start": "2025-01-01", "end": "2025-03-01"}
    questions = [{}, days, days | {"every": "month"}, {"every": "week"}, {"exact": True}]

    def answers(**when):
        monitor.export(tmp_path / "e.parquet", **when)
        reports = [monitor.report(**asked, **when, curves=True).results for asked in questions]
        return reports, pl.read_parquet(tmp_path / "e.parquet").to_dicts()

    live, then = answers(), answers(as_of="2025-02-10")
    assert live[1] == then[1]
    for now, as_of in zip(live[0], then[0], strict=True):
        assert [(r.window, r.positives, r.mature) for r in now] == [
            (r.window, r.positives, r.mature) for r in as_of
        ]
        assert [r.metrics for r in now] == [pytest.approx(r.metrics) for r in as_of]
    rig.send(41, *labels(chance, range(6300)), *scored(chance, 7000, 50, -30))
    rig.send(80, {"model": "later", "score": 0.5}, *scored(chance, 8000, 50, 80))
    monitor.undo("undone after")
    if sealed:
        monitor._engine._maintenance.seal()
    again = [
        monitor.report(**asked, as_of="2025-02-10", curves=True).results for asked in questions
    ]
    monitor.export(tmp_path / "e.parquet", model="default", as_of="2025-02-10")
    assert (again, pl.read_parquet(tmp_path / "e.parquet").to_dicts()) == then
    with pytest.raises(NotFound, match="no event had arrived"):
        monitor.report(as_of="2025-01-02")
