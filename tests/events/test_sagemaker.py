import json

import pytest

from streameval.config import parse
from streameval.events.served.sagemaker import read_captures
from streameval.events.validate import validate
from tests.events.served import capture, truth

TWO_ROWS = "1,2,3\n4,5,6\n"


def read(text, **settings):
    config = parse(settings)
    kind = config.defaults.classes, config.defaults.multilabel
    table = read_captures(text.encode(), 1, config.fields, config.further_fields, *kind)
    return validate([table], config, 2**62)


def scores(text, **settings):
    (batch,) = read(text, **settings).batches
    return dict(zip(batch.ids, batch.scores.tolist(), strict=True))


@pytest.mark.parametrize("encoded", [False, True], ids=["plain", "base64"])
@pytest.mark.parametrize(
    ("output", "request_", "expected"),
    [
        ("0.83\n", "1,2,3", {"e": 0.83}),
        ("0.17,0.83", "1,2,3", {"e": 0.83}),
        ("0.17\n0.83", TWO_ROWS, {"e:0": 0.17, "e:1": 0.83}),
        ("0.17,0.83", TWO_ROWS, {"e:0": 0.17, "e:1": 0.83}),
        ("0.9,0.1\n0.2,0.8", TWO_ROWS, {"e:0": 0.1, "e:1": 0.8}),
        (0.83, [[1, 2]], {"e": 0.83}),
        ([0.17, 0.83], {"instances": [[1, 2]]}, {"e": 0.83}),
        ([0.17, 0.83], {"instances": [[1, 2], [3, 4]]}, {"e:0": 0.17, "e:1": 0.83}),
        ([[0.17, 0.83]], [[1, 2]], {"e": 0.83}),
        ({"predictions": [{"score": 0.83, "predicted_label": 1}]}, {}, {"e": 0.83}),
        ({"predictions": [1, 0], "probabilities": [0.8, 0.3]}, {}, {"e:0": 0.8, "e:1": 0.3}),
        ({"predicted_label": 1, "probabilities": [0.17, 0.83]}, {}, {"e": 0.83}),
    ],
)
def test_each_shape_of_output_gives_its_scores(output, request_, expected, encoded):
    encoding = "BASE64" if encoded else "CSV" if isinstance(output, str) else "JSON"
    assert scores(capture("e", output, encoding, request_)) == expected


def test_an_inference_id_is_taken_before_the_event_id():
    assert scores(capture("e", "0.5", inferenceId="loan-7")) == {"loan-7": 0.5}


def test_a_guess_beside_its_probability_is_refused_until_the_score_is_named():
    record = capture("e", "1,0.83")
    (rejection,) = read(record).row_counts.examples
    assert "nor two probabilities: give --score" in rejection.message
    assert scores(record, fields={"score": "1"}) == {"e": 0.83}


def test_the_confidence_of_a_guess_is_not_taken_for_a_score():
    named = capture("e", [{"label": "NEGATIVE", "score": 0.99}], "JSON")
    assert read(named + capture("f", "0,0.995")).row_counts.rejected == 2
    assert scores(named, fields={"score": ".score"}) == {"e": 0.99}


def test_a_label_in_the_answer_is_no_outcome_but_segments_come_from_the_request():
    record = capture("e", {"label": 1, "score": 0.9}, "JSON", {"channel": "web", "label": 1})
    (batch,) = read(record, defaults={"segments": ["channel"]}).batches
    assert (batch.labels.tolist(), batch.segments["channel"].values) == ([2], ["web"])


def test_bad_records_are_rejected_by_their_lines_and_their_neighbours_count():
    lines = [truth("e", 1), "\n", "{", "\n", '{"score": 1}\n', capture("f", ""), capture("g", "x")]
    account = read("".join(lines)).row_counts
    assert [each.line for each in account.examples] == [3, 4, 5, 6]
    assert account.skipped == 1


def record(request, answer):
    """With no request, only the answer is captured."""
    parts = json.loads(capture("e", answer, "BASE64", request))
    if request is None:
        del parts["captureData"]["endpointInput"]
    return json.dumps(parts)


PAIRS = [
    "0.7,0.3",
    [0.7, 0.3],
    {"risk": [0.7, 0.3]},
    {"probabilities": [0.7, 0.3], "version": 4},
    {"predictions": [0.7, 0.3]},
    {"predictions": [0.7, 0.3], "model": "m"},
    {"result": {"score": [0.7, 0.3]}},
]


@pytest.mark.parametrize("answer", PAIRS, ids=str)
@pytest.mark.parametrize(
    ("request_", "rows"),
    [
        (TWO_ROWS, 2),
        ("age,income\n30,5\n40,6", 2),
        ([[1, 2, 3], [4, 5, 6]], 2),
        ({"instances": [1, 2]}, 2),
        ({"data": [{"age": 30}, {"age": 40}]}, 2),
        ({"age": {"0": 30, "1": 40}}, 2),
        ({"dataframe_split": {"columns": ["a"], "data": [[1], [2]]}}, 2),
        ({"inputs": [{"name": "x", "shape": [2, 2], "data": [1, 2, 3, 4]}]}, 2),
        ('{"age": 30}\n{"age": 40}', 2),
        ("1,2", 1),
        ("age,income\n30,5", 1),
        ([1, 2, 3], 1),
        ({"features": [1, 2, 3]}, 1),
        ({"age": 30}, 1),
        ({"age": 30, "cart": [{"sku": 1}]}, 1),
        ({"age": 30, "cart": [{"sku": 1}, {"sku": 2}]}, None),
        (None, None),
        ([1, 2], None),
        ({"inputs": ["good", "bad"]}, None),
    ],
    ids=str,
)
def test_the_request_says_whether_two_numbers_are_rows_or_classes(request_, rows, answer):
    text = record(request_, answer)
    if rows:
        assert scores(text) == {1: {"e": 0.3}, 2: {"e:0": 0.7, "e:1": 0.3}}[rows]
    else:
        (rejection,) = read(text).row_counts.examples
        assert "may be the scores of two rows" in rejection.message


@pytest.mark.parametrize(
    ("answer", "path", "expected"),
    [
        ("0.7,0.3", ".1", {"e": 0.3}),
        ({"risk": [0.7, 0.3]}, "risk.1", {"e": 0.3}),
        ({"risk": [[0.7], [0.3]]}, "score", {"e:0": 0.7, "e:1": 0.3}),
        ({"score": 0.7, "reasons": [["age", 0.1], ["debt", 0.2]]}, "score", {"e": 0.7}),
        ("0.7\n0.3", "score", {"e:0": 0.7, "e:1": 0.3}),
        ({"predicted_label": 0, "probabilities": [0.7, 0.3]}, "score", {"e": 0.3}),
        ({"predicted_label": [1, 0], "score": [0.7, 0.3]}, "score", {"e:0": 0.7, "e:1": 0.3}),
    ],
)
def test_without_the_request_the_answer_or_a_path_settles_it(answer, path, expected):
    assert scores(record(None, answer), fields={"score": path}) == expected


def test_a_column_of_scores_has_its_rows_and_their_segments():
    text = record({"shop": ["a", "b", "c"]}, {"risk": [0.7, 0.1, 0.4]})
    (batch,) = read(text, defaults={"segments": ["shop"]}).batches
    assert batch.scores.tolist() == [0.7, 0.1, 0.4]
    assert batch.segments["shop"].values == ["a", "b", "c"]


def test_a_request_with_a_list_in_its_one_row_gives_its_segments():
    text = record({"shop": "a", "cart": [{"sku": 1}, {"sku": 2}]}, {"score": 0.7})
    (batch,) = read(text, defaults={"segments": ["shop"]}).batches
    assert batch.segments["shop"].values == ["a"]


def test_two_logits_of_one_row_are_not_two_events():
    text = record("1,2,3", [2.0, -1.5])
    assert read(text).row_counts.rejected == 1
    assert scores(text, fields={"score": ".1"}) == {"e": -1.5}


CLASSES = {"classes": ["a", "b", "c"]}
TABLE = [[0.1, 0.7, 0.2], [0.1, 0.3, 0.6], [0.5, 0.3, 0.2]]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"classes": ["c", "b", "a"], "probabilities": TABLE}, [row[::-1] for row in TABLE]),
        ({"labels": ["b", "c", "a"], "probabilities": TABLE}, TABLE),  # each row's guess
    ],
)
def test_as_many_rows_as_classes_keep_the_order_of_the_classes(answer, expected):
    (batch,) = read(record("1\n2\n3", answer), defaults=CLASSES).batches
    assert batch.classes.scores.tolist() == expected


@pytest.mark.parametrize(
    ("request_", "answer"), [("1\n2\n3", [0.5, 0.3, 0.2]), (None, [2.0, 0.0, 1.0])]
)
def test_a_number_for_each_row_is_not_one_rows_scores_of_the_classes(request_, answer):
    assert read(record(request_, answer), defaults=CLASSES).row_counts.rejected == 3


@pytest.mark.parametrize(
    ("label", "multilabel", "ids"),
    [
        ('["a", "c"]', True, ["e"]),
        ("[1, 0, 1]", True, ["e"]),
        ("[]", True, ["e"]),
        ("a,c", True, ["e"]),
        ('[["a", "c"], []]', True, ["e:0", "e:1"]),
        ("a|c\nb", True, ["e:0", "e:1"]),
        ('["a", "c"]', False, ["e:0", "e:1"]),
    ],
)
def test_a_list_of_classes_is_one_label_if_an_event_can_have_several(label, multilabel, ids):
    (batch,) = read(truth("e", label), defaults=CLASSES | {"multilabel": multilabel}).batches
    assert list(batch.ids) == ids


def test_a_ground_truth_that_may_be_marks_or_rows_is_rejected():
    (rejection,) = read(
        truth("e", "[0, 1, 0]"), defaults={"classes": [0, 1, 2]}
    ).row_counts.examples
    assert "write a line for each row" in rejection.message
