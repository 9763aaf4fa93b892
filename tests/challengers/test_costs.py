"""What keeps a verdict cheap, and its messages few."""

import re
from itertools import count, groupby
from types import SimpleNamespace

import pytest

from streameval.query import challenges, pairing
from tests.challengers.pair import Pair, borrowers


def test_a_costly_verdict_is_pairing_by_a_rest(monkeypatch):
    ticks, waited = count(), [0]  # each reading of the clock takes a second
    clock = SimpleNamespace(monotonic=lambda: next(ticks) + waited[0])
    monkeypatch.setattr(challenges, "time", clock)
    pair = Pair().shadow(borrowers(300))
    assert pair.challenge().events == 300
    assert pair.shadow(borrowers(300, 1, first=300)).challenge().events == 300
    waited[0] = 15
    assert pair.challenge().events == 600


def test_past_the_limit_the_oldest_predictions_go_and_the_verdict_says_so(monkeypatch):
    monkeypatch.setattr(pairing, "MAX_PREDICTIONS", 1000)
    pair, seen = Pair(), []
    for seed in range(5):
        found = pair.shadow(borrowers(250, seed, first=250 * seed)).challenge()
        seen.append((found.events, found.complete, "partial" in found.message))
    assert seen[3:] == [(1000, True, False), (1000, False, True)]


@pytest.mark.slow
def test_a_verdict_that_wavers_on_an_edge_is_told_once(caplog):
    caplog.set_level("INFO")
    pair, seen = Pair(), []
    for seed in range(50):
        pair.shadow(borrowers(60, seed, old=0.9, new=0.66, first=60 * seed))
        seen.append(pair.challenge().verdict)
    told = re.findall(r"alert (\w+): model 'new'", caplog.text)
    assert len([*groupby(seen)]) > 3
    assert told == [*dict.fromkeys(seen)][1:]
