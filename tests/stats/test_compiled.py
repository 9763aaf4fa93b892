"""The compiled loops' cache and their freedom from the interpreter, on a small loop of its own."""

import subprocess
import sys
from threading import Thread

import numpy as np
import pytest

from streameval.sketch.compiled import Written, compiled
from tests.programs import ROOT, environment, wait_for

STEPS = """
from streameval.sketch.compiled import inlined
FACTOR = {factor}
@inlined
def step(value): return value + {offset}
"""
LOOP = """
import sys, numpy
from streameval.sketch.compiled import compiled
from steps import FACTOR, step
@compiled
def loop(values): return step(values[0]) * FACTOR
print(loop(numpy.ones(1)), "scipy.linalg" in sys.modules)
"""


def run(folder, factor=2, offset=1, **variables):
    """The loop's value, and whether it had to be compiled, which brings in linear algebra."""
    (folder / "steps.py").write_text(STEPS.format(factor=factor, offset=offset))
    (folder / "loop.py").write_text(LOOP)
    variables = {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": "", **variables}
    command = [sys.executable, folder / "loop.py"]
    value, is_compiled = subprocess.check_output(command, env=environment(variables)).split()
    return float(value), is_compiled == b"True"


@pytest.mark.slow
def test_the_cache_is_used_until_an_imported_number_or_step_changes(tmp_path):
    assert [run(tmp_path), run(tmp_path)] == [(4, True), (4, False)]
    assert run(tmp_path, factor=3) == (6, True)
    assert run(tmp_path, factor=3, offset=2) == (9, True)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_that_is_cut_short_is_made_again(tmp_path, suffix):
    run(tmp_path)
    (file,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    file.write_bytes(file.read_bytes()[:40])
    assert [run(tmp_path), run(tmp_path)] == [(4, True), (4, False)]


@pytest.mark.slow
def test_an_install_in_which_nothing_can_be_written_compiles_each_time(tmp_path):
    """A file stands where each folder would, since permissions do not bind root."""
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    assert [run(tmp_path, **nowhere), run(tmp_path, **nowhere)] == [(4, True), (4, True)]


@compiled
def _count_until_stopped(state: Written[np.ndarray], stop, rounds: int):
    while state[0] < rounds and not np.any(stop):
        state[0] += 1 + np.random.randint(1)


def test_a_loop_lets_other_threads_run():
    state, stop = np.zeros(1, np.int64), np.zeros(1, np.bool_)
    counting = Thread(target=_count_until_stopped, args=(state, stop, 10**9))
    counting.start()
    wait_for(state.any)
    stop[0] = True
    counting.join()
    assert state[0] < 10**9


@compiled
def _scaled(values, factor: float):
    return values[-1] * factor


def test_the_first_arguments_do_not_narrow_what_a_loop_takes():
    assert _scaled(np.ones(4), 2) == 2
    assert _scaled(np.frombuffer(np.arange(4.0).tobytes())[::2], 0.25) == 0.5


@pytest.mark.slow
def test_help_and_send_do_not_load_numba(serve):
    server = serve()
    for arguments in (["--help"], ["send", ROOT / "examples/loans.csv", "--url", server.url]):
        command = [sys.executable, "-X", "importtime", "-m", "streameval", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert ("typer" in done.stderr, "numba" in done.stderr) == (True, False)
