"""No flag is dropped in silence, and --help lists none that its command refuses."""

import pytest

from tests.programs import free_port

ROWS = "score,other,label\n0.9,0.1,1\n0.2,0.8,0\n0.7,0.4,1\n0.3,0.3,0\n"


@pytest.mark.parametrize("command", ["evaluate", "explain", "send", "init"])
@pytest.mark.parametrize("flag", ["--score", "--label", "--id", "--weight", "--classes"])
def test_a_second_value_is_refused(cli, command, flag, monkeypatch):
    monkeypatch.setenv("STREAMEVAL_URL", f"http://127.0.0.1:{free_port()}")
    done = cli(command, "rows", flag, "score", f"{flag}=other", rows=ROWS)
    assert (done.status, f"{flag} is given more than once" in done.err) == (2, True)


def test_a_switch_and_a_flag_that_takes_several_may_be_repeated(cli):
    flags = "--score", "score", "--score", "other", "--json", "--json"
    assert len(cli("compare", "rows", *flags, rows=ROWS).report["results"]) == 2


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("compare", "--classes"),
        ("compare", "--multilabel"),
        ("init", "--config"),
        ("init", "--format"),
    ],
)
def test_help_leaves_out_what_a_command_refuses(cli, command, flag):
    assert flag in cli("evaluate", "--help").out
    assert flag not in cli(command, "--help").out
