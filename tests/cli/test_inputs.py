"""Joins between files, the formats of data tools, and outputs that would land on inputs."""

import io
import json
import re
import zipfile
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

SCORES, LABELS = [0.9, 0.8, 0.7, 0.4, 0.3, 0.1], [1, 0, 1, 1, 0, 0]
FRAME = pl.DataFrame({"score": SCORES, "label": LABELS})
AUC = pytest.approx(7 / 9)


def table(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


def auc(outcome):
    return outcome.result["metrics"]["roc_auc"]


def workbook(path, *sheets, edit=lambda xml: xml):
    with xlsxwriter.Workbook(data := io.BytesIO(), {"in_memory": True}) as book:
        for cells in sheets:
            sheet = book.add_worksheet()
            for (row, column), value in cells.items():
                sheet.write(row, column, value)
    with zipfile.ZipFile(data) as written, zipfile.ZipFile(path, "w") as edited:
        for name in written.namelist():
            edited.writestr(name, edit(written.read(name)))
    return path


def grid(*rows):
    return {(r, c): value for r, row in enumerate(rows) for c, value in enumerate(row)}


SHEET = grid(FRAME.columns, *FRAME.rows())


@pytest.mark.parametrize("spelling", ["{}.0", '"{:,}"', "{:.0e}", "{:.2E}", '"{},00"'])
def test_a_whole_number_joins_however_it_is_written(cli, spelling):
    ids = [100_000 * n for n in range(1, 7)]
    labels = table("id,label", map(spelling.format, ids), LABELS)
    outcome = cli(
        "evaluate", "s", "--labels", "l", "--json", s=table("id,score", ids, SCORES), l=labels
    )
    assert (auc(outcome), outcome.report["join"]["joined"]) == (AUC, 6)


def test_when_nothing_joins_an_id_from_each_side_is_shown(cli):
    scores = table("id,score", [f"{n:06}" for n in range(101, 107)], SCORES)
    outcome = cli(
        "evaluate", "s", "--labels", "l", s=scores, l=table("id,label", range(101, 107), LABELS)
    )
    assert "a prediction has the id '000106', and a label has '106'" in outcome.err


def test_the_labels_may_name_their_ids_otherwise(cli):
    files = {
        "s": table("id,score", range(6), SCORES),
        "l": table("loan_id,label", range(7), [*LABELS, "NA"]),
    }
    assert "--labels-id" in cli("evaluate", "s", "--labels", "l", **files).err
    outcome = cli("evaluate", "s", "--labels", "l", "--labels-id", "loan_id", "--json")
    assert auc(outcome) == AUC
    assert "6 accepted, 0 duplicates, 0 rejected, 1 skipped" in outcome.err
    assert "warning" not in outcome.err


def test_labels_in_both_files_earn_a_warning(cli):
    scores = table("id,score,label", range(6), SCORES, [1, 1, 1, 0, 0, 0])
    outcome = cli(
        "evaluate", "s", "--labels", "l", s=scores, l=table("id,label", range(4), LABELS[:4])
    )
    assert "both files have labels" in outcome.err


def test_two_columns_that_differ_are_refused_by_line(cli):
    outcome = cli("evaluate", "f", f="score,label,score\n0.5,1,0.5\n0.4,0,0.3\n")
    assert (outcome.status, "line 3: two columns could be 'score'" in outcome.err) == (2, True)


@pytest.mark.parametrize("kind", [getattr(pl, n) for n in ("Float32", "Float16") if hasattr(pl, n)])
def test_a_narrow_float_meets_the_threshold(cli, kind):
    pl.DataFrame({"score": pl.Series([0.7] * 3, dtype=kind), "label": [1] * 3}).write_parquet("f")
    assert cli("evaluate", "f", "--threshold", "0.7", "--json").result["confusion"]["tp"] == 3


def test_ids_that_a_float_has_rounded_are_rejected(cli, tmp_path):
    FRAME.with_columns(id=np.float32([1, 2, 3, 4, 2**24 + 1, 2**24])).write_parquet("p")
    book = workbook(tmp_path / "x", grid(["id", "score"], [1, 0.5], [1234567890123450, 0.4]))
    for name, rejected in (("p", 2), (book, 1)):
        outcome = cli(
            "evaluate", name, "--labels", "l", "--json", l="id,label\n1,1\n1.23457E+11,0\n"
        )
        assert outcome.report["rejected"] == {"text_invalid": rejected + 1}


def test_a_path_indexes_lists(cli):
    rows = [{"outputs": [{"data": [1 - s, s]}], "label": y} for s, y in FRAME.rows()]
    pl.DataFrame(rows).write_parquet("p")
    for name in ("p", "j"):
        lines = "\n".join(map(json.dumps, rows))
        assert auc(cli("evaluate", name, "--score", "outputs.0.data.1", "--json", j=lines)) == AUC
        assert "such as outputs.0.data.1" in cli("evaluate", name, "--score", "outputs").err


def test_a_folder_as_spark_writes_it_is_one_file(cli, tmp_path):
    vector = pl.struct(
        type=pl.lit(1, pl.Int8),
        size=pl.lit(None, pl.Int32),
        indices=pl.lit(None, pl.List(pl.Int32)),
        values=pl.concat_list(1 - pl.col("score"), "score"),
    )
    frame = FRAME.select("label", probability=vector, land=pl.Series(["007", "a/b"] * 3))
    for (land,), part in frame.group_by("land"):
        (folder := tmp_path / "out" / f"land={land.replace('/', '%2F')}").mkdir(parents=True)
        part.drop("land").write_parquet(folder / "part-0.snappy.parquet")
        (folder / ".part-0.crc").write_text("crc")
    (tmp_path / "out/_SUCCESS").touch()
    outcome = cli("evaluate", "out", "--score", "probability.1", "--segment", "land", "--json")
    assert auc(outcome) == AUC
    assert {each["segment"]["value"] for each in outcome.report["results"][1:]} == {"007", "a/b"}
    (tmp_path / "out/notes.txt").write_text("x")
    assert "'notes.txt' is not" in cli("evaluate", "out").err


def test_a_zone_that_is_an_offset_is_no_damage(cli):
    times = pa.array([datetime(2026, 3, 1, 9, tzinfo=UTC)] * 6, pa.timestamp("us", "+05:30"))
    pq.write_table(FRAME.to_arrow().append_column("timestamp", times), "f")
    result = cli("evaluate", "f", "--json").result
    assert (result["metrics"]["roc_auc"], result["start"]) == (AUC, "2026-03-01T09:00:00Z")


def test_a_zip_of_one_file_is_that_file(cli, tmp_path):
    for content in (FRAME.write_csv(), workbook(tmp_path / "x", SHEET).read_bytes()):
        with zipfile.ZipFile("f.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("out/scores", content)
            archive.writestr("__MACOSX/out/._scores", "x")
        assert auc(cli("evaluate", "f.zip", "--json")) == AUC
    with zipfile.ZipFile("f.zip", "a") as archive:
        archive.writestr("more.csv", "x")
    assert "a zip of several files" in cli("evaluate", "f.zip").err


def test_an_error_cell_costs_at_most_its_row(cli, tmp_path):
    def spilt(xml):
        return xml.replace(b"><v>777</v>", b' t="e"><v>#SPILL!</v>')

    book = workbook(tmp_path / "x", SHEET | {(7, 0): 777, (7, 1): 1}, {(0, 0): 777}, edit=spilt)
    outcome = cli("evaluate", book, "--json")
    assert (auc(outcome), outcome.report["rejected"]) == (AUC, {"score_not_finite": 1})


@pytest.mark.slow
def test_a_far_cell_is_refused_or_passed_with_no_dimension_to_go_by(cli, tmp_path):
    def bare(xml):
        return re.sub(rb"<dimension [^>]*>", b"", xml)

    far = {(0, 0): 1, (1_048_575, 16_383): 1}
    assert auc(cli("evaluate", workbook(tmp_path / "x", SHEET, far, edit=bare), "--json")) == AUC
    assert "XFD1048576" in cli("evaluate", workbook(tmp_path / "x", far | SHEET, edit=bare)).err


def test_serial_dates_are_told_their_flag(cli):
    text = table("score,label,timestamp", SCORES, LABELS, [46082.5] * 6)
    assert "or excel for" in cli("evaluate", "f", f=text).err
    result = cli("evaluate", "f", "--time-format", "excel", "--json").result
    assert result["start"] == "2026-03-01T12:00:00Z"


@pytest.mark.parametrize(
    "arguments",
    [
        "evaluate f --html f",
        "evaluate f --html link",
        "evaluate f --labels l --save-reference ./l",
        "evaluate f --config l --html l",
        "evaluate f --html new --save-reference new",
        "compare f --score score --score label --html f",
    ],
)
def test_an_output_never_lands_on_an_input(cli, tmp_path, arguments):
    (tmp_path / "link").symlink_to("f")
    outcome = cli(*arguments.split(), f=FRAME.write_csv(), l="{}")
    assert (outcome.status, "write to a new name" in outcome.err) == (2, True)
    assert [(tmp_path / name).read_text() for name in "fl"] == [FRAME.write_csv(), "{}"]


@pytest.mark.parametrize("output", [[], ["--csv"]])
def test_spaces_show_as_typed_and_control_characters_do_not(cli, output):
    names = ["华东\u3000分行", "North\xa0East", "a\x1b[31m"] * 2
    out = cli(
        "evaluate", "f", "--segment", "s", *output, f=table("score,label,s", SCORES, LABELS, names)
    ).out
    assert all(name in out for name in (*names[:2], r"a\x1b[31m"))
    assert "\x1b" not in out
