import pytest
import xlsxwriter

from streameval.cli.erasure import read_ids
from streameval.config import parse
from streameval.errors import StreamevalError
from tests.programs import run

IDS = ["007", "a-17", "100000"]


@pytest.mark.parametrize(
    "content",
    [
        b"007\na-17\n100000",
        b'\xef\xbb\xbf"007"\r\n\r\n a-17 \r\n100000\r\n',
        b"ID\n007\na-17\n100000\n",
        b"To erase\n\nname;Id\nAda;007\nBo;a-17\nCy;100000\n",
        b"id,name,ticket\n007,Ada,\na-17,Bo,\n100000,Cy,4711",
        b"007,\na-17,\n100000,\n",
        b'{"id": "007"}\n{"id": "a-17"}\n{"id": 100000}\n',
    ],
)
def test_a_file_of_ids_is_read_as_people_save_it(content, tmp_path):
    (file := tmp_path / "ids").write_bytes(content)
    assert read_ids(file, parse({})) == IDS


def test_a_workbook_and_an_id_of_several_columns(tmp_path):
    with xlsxwriter.Workbook(book := tmp_path / "ids.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, [*IDS[:2], 100000])
    assert read_ids(book, parse({})) == IDS
    (file := tmp_path / "ids.csv").write_text("month,account\n2026-01-31,A/1\n")
    assert read_ids(file, parse({"fields": {"id": ["account", "month"]}})) == ["A%2F1/2026-01-31"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        *((text, "under the header 'id'") for text in ("a,b\n1,2", "id\n", "customer\n21\n22")),
        *((text, "under the header 'id'") for text in (",0\n0,a-1\n1,a-2", "0\n17\n18")),
        ("id,name\na-1,Ada\n,Bo", "line 3: this row has no whole id"),
        ('"a-1\na-2\na-3', "no plain list"),
        ("a-1\na-2\n\nid\na-3", "no plain list"),
        ("id\n1.23457E+11\n", "line 2"),
    ],
)
def test_a_file_that_may_leave_an_id_out_is_refused(text, problem, tmp_path):
    (file := tmp_path / "ids.csv").write_text(text)
    with pytest.raises(StreamevalError, match=problem):
        read_ids(file, parse({}))


@pytest.mark.slow
def test_it_asks_first_and_says_what_remains(serve, tmp_path):
    server = serve()
    server.post("id,score\n007,0.1\na-17,0.2\nb,0.3", model="m")
    (file := tmp_path / "ids").write_text("\n".join(IDS), "utf-16")

    def erase(answer):
        done = run(
            "erase",
            "--model",
            "m",
            "--ids",
            file,
            "--encoding",
            "utf-16",
            "--url",
            server.url,
            stdin=answer,
        )
        return done, server.report(window="all")["results"][0]["unlabelled"]

    refused, left = erase("n")
    assert (refused.returncode, left) == (2, 3)
    assert "does not know 1 of the ids, such as '100000'" in refused.stderr
    assert "Backups" in refused.stderr
    done, left = erase("y")
    assert (done.stdout, left) == ("Erased 2 kept events and 2 ids of 'm'.\n", 1)
    assert "a-17" not in server.log
