import subprocess

import pytest

from tests.deploy.paging import launcher
from tests.programs import program


@pytest.fixture
def launch(tmp_path):
    with launcher(tmp_path) as start:
        yield start


@pytest.fixture
def output():
    """Runs a program that must succeed, and gives its standard output."""

    def run(name, *arguments, **options):
        command = [program(name), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
