import json
import sys
from typing import NamedTuple

import pytest

from streameval.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def report(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def result(self):
        return self.report["results"][0]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """The command line in this process and an empty folder. Keywords are files to write there."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(sys, "argv", ["streameval", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Outcome(stopped.value.code, *capsys.readouterr())

    return invoke
