"""Tables that were once misread, through `evaluate`, `send`, a request and a log."""

import csv
import io
import random

import pytest
from sklearn.metrics import roc_auc_score

SIX = [(0.9, 1), (0.8, 0), (0.7, 1), (0.4, 1), (0.3, 0), (0.1, 0)]
AUC = pytest.approx(7 / 9)


def sample(size):
    chance = random.Random(size)
    labels = [number % 2 for number in range(size)]
    return [(round(chance.gauss(620 + 30 * label, 25), 3), label) for label in labels]


def auc(rows):
    return pytest.approx(roc_auc_score(*reversed(list(zip(*rows, strict=True)))))


@pytest.mark.parametrize("place", [0, 500, 1000])
def test_one_decimal_comma_changes_no_other_score(way, place):
    lines = [f"{score:.3f},{label}\n" for score, label in sample(1000)]
    lines.insert(place, '"612,5",1\n')
    seen = way("score,label\n" + "".join(lines))
    assert (seen[:4], seen.auc) == ((1000, 0, 1, 0), auc(sample(1000)))
    assert "decimal comma" in seen.said


@pytest.mark.parametrize("place", [0, 3])
def test_nor_does_it_when_a_log_gets_one_row_at_a_time(ways, place):
    lines = [f"{600 + 100 * score + 0.125:.3f},{label}\n" for score, label in SIX]
    lines.insert(place, '"612,5",\n')
    text = "score,label\n" + "".join(lines) + "700,1\n"
    cuts = [at + 1 for at, character in enumerate(text) if character == "\n"]
    assert ways.log(text, cuts).auc == auc([*SIX, (1, 1)])


def test_the_marks_can_be_given(way):
    text = "score:label\n" + "".join(f"{int(score * 10)}.000:{label}\n" for score, label in SIX)
    seen = way(text + "1500,5:1\n", delimiter=":", decimal=",")
    assert (seen.accepted, seen.auc) == (7, auc([*SIX, (0.15, 1)]))


@pytest.mark.parametrize(
    ("name", "advice"), [("post", "query parameter decimal"), ("log", "source's setting decimal")]
)
def test_a_feed_rejects_ambiguous_cells_with_advice_of_its_own(ways, name, advice):
    seen = getattr(ways, name)("score;label;timestamp\n7;1\n1.234;0\n2.345;1\n5;0;03/04/2025\n")
    assert seen[:4] == (1, 0, 3, 0)
    assert advice in seen.said
    assert "--" not in seen.said


def test_a_date_in_the_other_order_is_rejected_alone(way):
    days = ["13/04/2025", "04/13/2025", "14/04/2025", "03/04/2025"]
    seen = way("score,label,timestamp\n" + "".join(f"0.5,1,{day}\n" for day in days))
    assert seen[:4] == (3, 0, 1, 0)


def test_a_log_keeps_its_conventions_over_a_restart(ways):
    first = "score;label;timestamp\n0.5;1;13/04/2025\n0.25;0;14/04/2025\n"
    seen = ways.log(first + "0.125;1;03/04/2025\n1.125;1;03/04/2025\n", [len(first)] * 2)
    assert (seen[:4], seen.auc) == ((4, 0, 0, 0), pytest.approx(2 / 3))


@pytest.mark.parametrize("header", ["merchant,id,score,label", "merchant,n,score,label"])
def test_a_merchant_named_total_counts(way, header):
    rows = (
        f"{'Esso' if n % 5 else 'Total'},{n},{score},{label if n % 3 else ''}\n"
        for n, (score, label) in enumerate(sample(1000), 1)
    )
    assert way(f"{header}\n" + "".join(rows))[:4] == (1000, 0, 0, 0)


@pytest.mark.parametrize(
    "totals", ["Total,,3.2,3", "Total,,0.53,0.5", "Total,21,3.2,", "Grand total,,0.53,", "Sum:,,,"]
)
def test_titles_blank_rows_and_totals_are_skipped_and_told(way, totals):
    rows = "".join(f"Esso,{n},{score},{label}\n" for n, (score, label) in enumerate(SIX, 1))
    seen = way(f"March\n\nshop,n,score,label\n{rows},,,\n{totals}\n")
    assert (seen[:4], seen.auc) == ((6, 0, 0, 4), AUC)
    assert "skipped as totals, at line 11" in seen.said


def test_cells_of_several_lines_are_read_as_python_reads_them(way):
    rows = [
        (score, "a" if n % 4 else "Flat 2, Block B\n7, High St", label)
        for n, (score, label) in enumerate(sample(2000))
    ]
    csv.writer(text := io.StringIO()).writerows([("score", "address", "label"), *rows])
    seen = way(text.getvalue())
    assert (seen[:4], seen.auc) == ((2000, 0, 0, 0), auc(sample(2000)))
    assert "quote" not in seen.said


def test_a_stray_quote_costs_its_own_line(way):
    notes = {99: '"open, and cut', 1499: 'size 5"'}
    rows = (f"{s},{label},{notes.get(n, 'a')}\n" for n, (s, label) in enumerate(sample(2000)))
    seen = way("score,label,note\n" + "".join(rows))
    assert seen[:4] == (1999, 0, 1, 0)
    assert "101" in seen.said


@pytest.mark.parametrize(("lines", "rejected"), [(100, 0), (101, 1)])
def test_a_cell_may_have_a_hundred_lines(ways, lines, rejected):
    cell = "\n" * (lines - 1) + "0.5"
    seen = ways.post(f'score,label,note\n0.9,1,a\n0.1,0,"{cell}"\n')
    assert ('"line":3,"reason":"malformed"' in seen.said) == bool(rejected)


def test_a_slow_log_does_not_wait_for_a_stray_quote(ways):
    seen = ways.log('score,label,note\n0.9,1,"open\n0.8,1,a\n0.1,0,b\n')
    assert seen[:4] == (2, 0, 1, 0)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"score" "label" "note"', '"{n}" {score} {label} '),
        ('"id","score","label","note"', '"{n}",10{n},{score},{label},'),
        ("score\tlabel\tnote", "{n}\t{score}\t{label}\t"),
        ("id,score,label", "{n},{score},{label},"),
        ('"id","score","label"', '"{n}",{score},{label},'),
    ],
)
def test_row_names_are_told_from_a_delimiter_at_the_end(way, header, row):
    rows = (row.format(n=n, score=score, label=label) for n, (score, label) in enumerate(SIX, 1))
    assert way("\n".join([header, *rows, ""])).auc == AUC


@pytest.mark.parametrize("copies", [1, 500])
@pytest.mark.parametrize("second", ["label,score,amount", '\ufeff"Label","Score","Amount","shop"'])
def test_a_later_header_applies(way, copies, second):
    first = "".join(f"{900 - n},{label},{score}\n" for n, (score, label) in enumerate(SIX[:3]))
    later = "".join(f"{label},{score},{n}\n" for n, (score, label) in enumerate(SIX[3:]))
    seen = way(f"amount,label,score\n{first * copies}{second}\n{later * copies}")
    assert (seen[:4], seen.auc) == ((6 * copies, 0, 0, 1), AUC)


@pytest.mark.slow
@pytest.mark.parametrize("marker", ["NA", "#N/A", ".", "nan", "NULL"])
def test_a_marker_is_no_id_and_no_weight(way, marker):
    rows = (f"{n if n < 2 else marker},{s},{label},{marker}\n" for n, (s, label) in enumerate(SIX))
    seen = way("id,score,label,sample_weight\n" + "".join(rows))
    assert (seen[:4], seen.auc) == ((6, 0, 0, 0), AUC)
    assert (
        "6 rows: sample_weight is missing" in seen.said or '"weight_missing","rows":6' in seen.said
    )


def test_a_column_may_be_there_twice(way):
    assert way("score,label,score\n" + "".join(f"{s},{y},{s}\n" for s, y in SIX)).auc == AUC


def test_percents_and_spelt_dates_are_read(way):
    days = ["1 Mar 2025", "20250131235959", "March 3rd 2025"] * 2
    rows = (f"{100 * s:.1f}%,{y},{day}\n" for (s, y), day in zip(SIX, days, strict=True))
    seen = way("score,label,timestamp\n" + "".join(rows))
    assert (seen[:4], seen.auc) == ((6, 0, 0, 0), AUC)
