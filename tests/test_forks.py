"""A Monitor across a fork. Each case is a program, so its child can exit as a real one does."""

import subprocess
import sys
from textwrap import dedent

import pytest

from streameval import Monitor

PRELUDE = """
import gc, os, signal, sys, threading, time
from streameval import Monitor, StreamevalError

CONFIG = {"state_dir": "state"}

def fork():
    if not (child := os.fork()):
        signal.alarm(60)  # a child that hangs must not outlive the test
    return child

def refused(call):
    try:
        call()
    except StreamevalError as error:
        return "Client" in str(error)

def count(monitor):
    return monitor.report(window="all").results[0].unlabelled
"""


def output(folder, script):
    """Of the parent and its children, once all have ended."""
    command = [sys.executable, "-uc", PRELUDE + dedent(script)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert not done.stderr
    return done.stdout.split()


def stored(folder):
    with Monitor({"state_dir": str(folder / "state")}) as monitor:
        return monitor.report(window="all").results[0].unlabelled


@pytest.mark.slow
def test_a_child_is_refused_even_if_a_thread_was_in_a_commit_at_the_fork(tmp_path):
    script = """
        inside, forked = threading.Event(), threading.Event()

        def pause(frame, event, _):
            if event == "call" and frame.f_code.co_name == "with_rows":
                inside.set()
                forked.wait()

        monitor = Monitor(CONFIG)
        threading.setprofile(pause)
        thread = threading.Thread(target=lambda: monitor.observe(id=1, score=0.5))
        thread.start()
        assert inside.wait(60)
        if not fork():
            days = {"start": "2026-03-01", "end": "2026-03-02"}
            print(
                refused(lambda: monitor.observe(score=0.5)),
                refused(monitor.report),
                refused(lambda: monitor.report(**days)),
                refused(lambda: monitor.reference(**days)),
                refused(monitor.collector().collect),
                refused(lambda: Monitor(CONFIG)),
            )
            monitor.close()
            with Monitor({"state_dir": "own"}) as own:
                print(own.observe(score=0.5).accepted)
            sys.exit()
        print(os.wait()[1])
        forked.set()
        thread.join()
        monitor.observe(score=0.5)
        os._exit(0)
    """
    assert output(tmp_path, script) == ["True"] * 6 + ["1", "0"]
    assert stored(tmp_path) == 2


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["monitor.close()", "del monitor; gc.collect()", "pass"])
def test_a_child_that_ends_last_leaves_the_later_commits_alone(tmp_path, ending):
    script = f"""
        monitor = Monitor(CONFIG)
        monitor.observe(score=0.5)
        parent_gone, parent_alive = os.pipe()
        if not fork():
            os.close(parent_alive)
            os.read(parent_gone, 1)
            {ending}
            sys.exit()
        monitor.close()
        monitor = Monitor(CONFIG)
        monitor.observe_many([{{"score": 0.5}}] * 2)
        os._exit(0)
    """
    output(tmp_path, script)
    assert stored(tmp_path) == 3


def test_a_child_does_not_keep_a_dead_parents_folder_locked(tmp_path):
    script = """
        monitor, parent = Monitor.from_file("config.yaml"), os.getpid()
        monitor.observe(score=0.5)
        if fork():
            os._exit(0)
        while os.getppid() == parent:
            time.sleep(0.01)
        reopen = "import streameval; streameval.Monitor.from_file('config.yaml'); print('opened')"
        os.spawnl(os.P_WAIT, sys.executable, sys.executable, "-c", reopen)
    """
    (tmp_path / "config.yaml").write_text("state_dir: state")
    assert output(tmp_path, script) == ["opened"]
    assert stored(tmp_path) == 1


def test_a_child_leaves_the_folder_locked_for_the_parent_until_that_closes_it(tmp_path):
    """This fork runs none of Python's hooks, so the child keeps all that it inherits."""
    script = """
        import ctypes
        monitor, (ready, say_ready), (done, say_done) = Monitor(CONFIG), os.pipe(), os.pipe()
        if not ctypes.PyDLL(None).fork():
            os.close(say_done)
            print(refused(monitor.report))
            monitor.close()
            os.close(say_ready)
            os.read(done, 1)
            os._exit(0)
        os.close(say_ready)
        os.read(ready, 1)
        try:
            Monitor(CONFIG)
        except StreamevalError as error:
            print(type(error).__name__)
        monitor.close()
        print(Monitor(CONFIG).observe(score=0.5).accepted)
    """
    assert output(tmp_path, script) == ["True", "StateInUse", "1"]


def test_a_child_has_its_own_copy_of_a_monitor_in_memory_and_may_open_a_closed_folder(tmp_path):
    script = """
        monitor, closed = Monitor(), Monitor(CONFIG)
        monitor.observe(score=0.5)
        closed.close()
        if not fork():
            monitor.observe(score=0.5)
            print(count(monitor), Monitor(CONFIG).observe(score=0.5).accepted)
            sys.exit()
        os.wait()
        print(count(monitor))
    """
    assert output(tmp_path, script) == ["2", "1", "1"]
