"""Tables that could be read in two ways are read in the right one, or earn a word."""

import json
from enum import Enum

import pytest

from streameval import Monitor
from streameval.config import Config
from streameval.events.jsons import read_json
from streameval.events.validate import validate, wanted
from tests.readers.test_reading import NOW, workbook
from tests.sources.feeds import Logs, append

ROWS = "0.9,1\n0.8,0\n0.7,1\n0.4,1\n0.3,0\n0.1,0\n"
AUC = pytest.approx(7 / 9)


@pytest.fixture
def evaluate(cli, tmp_path):
    def evaluate(content, *flags):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("evaluate", path, "--json", *flags)

    return evaluate


@pytest.mark.parametrize(("delimiter", "mark", "other"), [("\t", ".", ","), (";", ",", ".")])
def test_thousands_among_hundreds_need_the_mark(evaluate, delimiter, mark, other):
    text = "score|label\n950|0\n980|0\n1.050|1\n1.100|1\n".replace("|", delimiter)
    text = text.replace(".", mark)
    assert "--decimal" in evaluate(text).err
    assert evaluate(text, "--decimal", other).result["metrics"]["roc_auc"] == 1


@pytest.mark.parametrize("caption", ["North Total", "Subtotal", "Gesamtergebnis", "Total général"])
def test_a_subtotal_that_could_be_an_event_earns_a_note(way, caption):
    seen = way(f"land,score,label\nN,0.2,0\nN,0.3,1\n{caption},0.5,1\nS,0.6,1\n")
    assert "may be totals, at line 4" in seen.said


def test_a_caption_in_the_place_of_the_id_is_totals(ways):
    assert ways.post("id,score,label\n1,0.2,0\n2,0.8,1\nTotal,0.5,1\n")[:4] == (2, 0, 0, 1)


@pytest.mark.parametrize("copies", [1, 1000])
def test_a_cell_too_many_is_not_hidden_by_an_empty_last_column(way, copies):
    text = "town,score,label,note\n" + "a,0.9,1,\nb,0.1,0,\n" * copies + "c,7,1,0,\n"
    assert way(text)[:4] == (2 * copies, 0, 1, 0)


@pytest.mark.parametrize("copies", [1, 1000])
def test_a_cell_too_few_earns_a_note(way, copies):
    assert "fewer cells" in way("n,score,label\n" + "7,0.9,1\n" * copies + "0.3,0\n").said


def test_a_row_that_holds_the_names_of_columns_is_no_header(ways):
    text = "n,kind,what,score,label\n1,a,b,0.9,1\n2,score,model,,0\n3,a,b,0.1,0\n"
    assert ways.evaluate(text).counts == (1, 1, 0)


def test_a_header_of_unknown_names_earns_a_note(way):
    assert "line 8 may be a header" in way(f"score,label\n{ROWS}p,target\n0.5,1\n").said


def test_row_names_earn_a_note(way):
    assert "R's row name" in way('"score","label"\n"4",0.25,0\n"7",0.5,1\n').said


def test_the_first_of_two_tables_is_not_taken_for_a_title(evaluate):
    text = f"score,label\n{ROWS}score,label,land\n0.5,1,DE\n"
    assert "no column 'land'" in evaluate(text, "--segment", "land").err
    assert evaluate(f"score,label\n{ROWS}score;label;x\n0.5;1;2\n").result["positives"] == 3


@pytest.mark.parametrize("odd", ["03/14/26", "12.13.26"])
def test_one_short_date_settles_nothing_against_many(evaluate, odd):
    days = ["25/03/26", "26/03/26", "04/03/26", odd]
    text = "score,label,timestamp\n" + "".join(f"0.5,1,{day}\n" for day in days)
    assert "'%y/%m/%d'" in evaluate(text).err


@pytest.mark.parametrize("marker", ["#NV", "#WERT!", "#¡VALOR!", "#NOM?"])
def test_a_spreadsheet_error_in_any_language_is_no_id(ways, marker):
    assert ways.post(f"id,score,label\n{marker},0.9,1\n{marker},0.1,0\n").counts == (1, 1, 0)


def test_equal_scores_earn_a_hint(evaluate):
    hints = evaluate("score,label\n0,1\n0,0\n").result["hints"]
    assert "constant" in [hint["code"] for hint in hints]


def test_a_column_of_json_does_not_make_a_table_json(evaluate):
    text = 'input\tscore\tlabel\n{"a": 1}\t0.9\t1\n{"a": 2}\t0.1\t0\n'
    assert evaluate(text).result["metrics"]["roc_auc"] == 1


def test_a_sheet_with_rows_wins_over_a_header_alone(evaluate):
    header = ["score", "label"]
    assert evaluate(workbook([header], [header, [0.9, 1]])).result["positives"] == 1


def test_a_frame_saved_by_column_is_told_how_to_save(evaluate):
    columns = {"score": {"0": 0.1, "1": 0.2, "2": 0.3}, "label": {"0": 0, "1": 1, "2": 1}}
    assert 'orient="records"' in evaluate(json.dumps(columns)).err


def test_labels_for_another_model_are_pointed_out(evaluate, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("model,id,label\nCredit,1,1\n")
    said = evaluate("model,id,score\ncredit,1,0.5\n", "--labels", labels).err
    assert "did you mean 'credit'" in said


def test_a_null_is_not_filled_from_a_key_in_another_case():
    body = b'{"score": null, "Score": 720, "label": 1}\n{"Score": 0.5, "label": 1}\n'
    decoded = validate(read_json(body, wanted(Config())), Config(), NOW)
    assert decoded.batches[0].scores.tolist() == [0.5]


def test_an_enum_stands_for_its_value():
    outcome = Enum("Outcome", {"BAD": 1})
    with Monitor() as monitor:
        assert monitor.observe_many([{"score": 0.5, "label": outcome.BAD}]).accepted == 1


def test_a_log_with_a_header_of_its_own_does_not_inherit_one(tmp_path):
    logs = Logs(tmp_path, "app*.csv")
    append(tmp_path / "app-1.csv", f"score,label\n{ROWS}".encode())
    logs.scan()
    append(tmp_path / "app-2.csv", b"amount,flag\n12,1\n")
    logs.scan()
    assert (logs.health.up, logs.rig.result().events) == (False, 6)


@pytest.mark.parametrize("content", [b'[{"score": 0.5}]', b"score,label\r0.5,1\r"])
def test_a_log_with_no_line_feed_is_down(tmp_path, content):
    logs = Logs(tmp_path, "app.csv")
    append(tmp_path / "app.csv", content)
    logs.scan()
    assert not logs.health.up


def test_half_a_first_row_is_lag(tmp_path):
    logs = Logs(tmp_path, "app.csv")
    append(tmp_path / "app.csv", b"score,label\n0.5,")
    logs.scan()
    assert logs.health.lag


def test_a_mended_header_applies_to_the_next_rows(tmp_path):
    logs, path = Logs(tmp_path, "app.csv"), tmp_path / "app.csv"
    rows = "".join(f"0.{number:03},1\n" for number in range(100))
    append(path, f"score,outcome\n{rows}".encode())
    logs.scan()
    (draft := tmp_path / "draft").write_text(f"score,label\n{rows}0.5,1\n")
    draft.replace(path)
    logs.scan()
    assert (logs.rig.result().unlabelled, logs.rig.result().positives) == (100, 1)


def test_send_does_not_warn_of_scores_that_came_later(ways):
    labels = "".join(f"{number},,1\n" for number in range(10_000))
    assert "no row has had a score" not in ways.send(f"id,score,label\n{labels}1,0.5,\n").said


def test_send_says_how_far_it_got(cli, server, tmp_path):
    text = "score,label,note\n" + f"0.5,1,{'x' * 2000}\n" * 5000
    (path := tmp_path / "cut.csv").write_bytes(text.encode() + b"0.5,1,\xe9\n")
    outcome = cli("send", path, "--url", server.url, "--model", "cut")
    server.http.delete("/api/v1/models/cut")
    assert "were sent" in outcome.err
