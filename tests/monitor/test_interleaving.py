"""One call is stopped at each of its steps in turn, while another thread makes a second call."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, product
from pathlib import Path

import pytest

from streameval import ingest, monitor, panes, rules, storage, windows
from streameval.config import parse
from streameval.monitor.engine import Engine
from tests.monitor.rig import Rig

SETTINGS = {"defaults": {"windows": {"all": {}}, "alerts": [], "bins": 16}}
PACKAGES = monitor, ingest, windows, rules, storage, panes
MONITOR = tuple(str(Path(package.__file__).parent) for package in PACKAGES)


@pytest.fixture
def halted(monkeypatch):
    """Set when a thread has to wait for any lock of the monitor's, so no test need sleep."""
    event = threading.Event()

    class Announcing:
        def __init__(self, lock):
            self.lock, self.release = lock, lock.release

        def acquire(self, *arguments, **options):
            if self.lock.acquire(blocking=False):
                return True
            event.set()
            return self.lock.acquire(*arguments, **options)

        __enter__ = acquire

        def __exit__(self, *_):
            self.release()

    names = tuple(package.__name__ for package in PACKAGES)
    modules = [module for name, module in sys.modules.items() if name.startswith(names)]
    for module, kind in product(modules, (threading.Lock, threading.RLock)):
        for name in [name for name, value in vars(module).items() if value is kind]:
            monkeypatch.setattr(module, name, lambda kind=kind: Announcing(kind()))
    return event


def interleave(first, second, step, halted):
    """Run `second` as far as it can go at this step of `first`. False if there is no such step.

    A step is the first call or return of one of the monitor's functions from a given line.
    """
    seen, started = set(), []

    def hook(frame, event, _):
        if started or event[:2] == "c_" or not frame.f_code.co_filename.startswith(MONITOR):
            return
        caller = frame.f_back or frame  # the frame of a compiled loop has none
        seen.add((event, frame.f_code, caller.f_code, caller.f_lineno))
        if len(seen) > step:
            halted.clear()
            started.append(pool.submit(second))
            started[0].add_done_callback(lambda _: halted.set())
            halted.wait(1)  # runs out only if it waits for something other than a lock

    with ThreadPoolExecutor(1) as pool:
        sys.setprofile(hook)
        try:
            first()
        finally:
            sys.setprofile(None)
    return bool([each.result() for each in started])


def commit(rig):
    """Made twice, its label joins once and its pair counts twice."""
    rig.send({"id": "late", "label": 1}, (0.7, 1), (0.3, 0))


def report(rig):
    """It has all that was acknowledged before, and each other commit wholly or not at all."""
    assert rig.counts() in [(1, 1, 1), (3, 2, 0)]


def checkpoint(rig):
    rig.engine.checkpoint()


@pytest.mark.slow
@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("second", [commit, report, checkpoint])
@pytest.mark.parametrize("first", [commit, report, checkpoint])
def test_each_event_counts_once_wherever_two_calls_meet(first, second, stride, halted):
    expected = [(1, 1, 1), (3, 2, 0), (4, 3, 0)][[first, second].count(commit)]
    for step in count(0, stride):
        rig = Rig(**SETTINGS)
        rig.send({"id": "late", "score": 0.6}, (0.8, 1), (0.2, 0))
        if not interleave(lambda rig=rig: first(rig), lambda rig=rig: second(rig), step, halted):
            break
        assert rig.counts() == expected, f"at step {step}"
        rig.engine = Engine(parse(SETTINGS), rig.store, lambda rig=rig: rig.time)
        assert rig.counts() == expected, f"at step {step}, after a crash"
    assert step > 20
