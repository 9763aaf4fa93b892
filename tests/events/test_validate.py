import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval.config import parse
from streameval.events.jsons import read_json
from streameval.events.mappings import from_mappings
from streameval.events.validate import validate, wanted

MORNING = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
EPOCH = int(MORNING.timestamp())
NOW = (EPOCH + 86400) * 10**6
GOOD = {"score": 0.5, "label": 1}


def decode(content, **settings):
    config = parse(settings)
    if isinstance(content, bytes):
        return validate(read_json(content, wanted(config)), config, NOW)
    return validate([from_mappings(content, wanted(config))], config, NOW)


def ndjson(events):
    return "\n".join(map(json.dumps, events)).encode()


def faults(decoded):
    return [(each.line, each.reason) for each in decoded.row_counts.examples]


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"score": float("nan")}, "score_not_finite", "score nan"),
        ({"score": float("-inf")}, "score_not_finite", "score -inf"),
        ({"score": "high"}, "score_not_finite", "score 'high'"),
        ({"score": True}, "score_not_finite", "score True"),
        ({"score": [0.2, 0.8]}, "score_not_finite", "score, a list,"),
        ({"score": 10**400}, "score_not_finite", "huge"),
        ({"score": None}, "score_missing", "no score"),
        ({"score": " ", "id": 1, "label": ""}, "score_missing", "both id and label"),
        ({"score": -999}, "score_out_of_range", "-999.0 is outside score_range [0, 1]"),
        ({"label": 2}, "label_unknown", "label 2"),
        ({"label": "maybe"}, "label_unknown", "positive and negative"),
        ({"label": 0.5}, "label_unknown", "label 0.5"),
        ({"label": {"a": 1}}, "label_unknown", "an object"),
        ({"timestamp": "03/04/2026"}, "timestamp_invalid", "ISO 8601"),
        ({"timestamp": 0}, "timestamp_invalid", "timestamp 0"),
        ({"timestamp": 20261301}, "timestamp_invalid", "20261301"),
        ({"timestamp": "0001-01-01T00:00:00Z"}, "timestamp_invalid", "0001"),
        ({"timestamp": 1e30}, "timestamp_invalid", "1e+30"),
        ({"timestamp": NOW / 1e6 + 3601}, "timestamp_in_future", "over an hour ahead"),
        ({"sample_weight": 0}, "weight_invalid", "sample_weight 0"),
        ({"sample_weight": 1e300}, "weight_invalid", "above 0"),
        ({"channel": "\ud800"}, "text_invalid", "channel '\\ud800'"),
        ({"channel": "é" * 129}, "text_invalid", "over 256 bytes"),
        ({"id": "a\0b"}, "text_invalid", "NUL"),
        ({"model": ["a"]}, "text_invalid", "model, a list,"),
        ({"score": "x", "label": "y"}, "score_not_finite", "score 'x'"),
    ],
)
@pytest.mark.parametrize("form", [list, ndjson, lambda events: json.dumps(events).encode()])
def test_a_bad_event_is_rejected_alone_with_its_field_and_value(fields, reason, words, form):
    defaults = {"segments": ["channel"], "score_range": [0, 1]}
    decoded = decode(form([GOOD, GOOD | fields, GOOD]), defaults=defaults)
    assert faults(decoded) == [(2, reason)]
    assert words in decoded.row_counts.examples[0].message
    assert [batch.lines.tolist() for batch in decoded.batches] == [[1, 3]]


@pytest.mark.parametrize(
    "labels",
    [(-1, 1), ("-1", "+1"), (False, True), ("0", "1"), (0.0, 1.0), ("No", " YES "), ("0.0", "1.0")],
)
def test_the_common_conventions_of_labels_need_no_setting(labels):
    events = [{"score": 1, "label": label} for label in (*labels, None, "")]
    assert decode(ndjson(events)).batches[0].labels.tolist() == [0, 1, 2, 2]


def test_the_positive_class_is_never_guessed():
    events = [{"score": 1, "label": label} for label in ("repaid", "Default", "late", 1, None)]
    assert decode(events[:2]).row_counts.reasons == {"label_unknown": 2}
    named = decode(events, defaults={"positive": ["default"], "negative": ["repaid"]})
    assert faults(named) == [(3, "label_unknown"), (4, "label_unknown")]
    rest = decode(events, defaults={"positive": ["default"], "negative": "*"})
    assert rest.batches[0].labels.tolist() == [0, 1, 0, 0, 2]


@pytest.mark.parametrize(
    "spelling",
    [
        *(EPOCH * 10**power for power in (0, 3, 6, 9)),
        *(str(EPOCH), f"{EPOCH}.0", str(EPOCH * 1000), float(EPOCH)),
        *("2026-03-01T09:30:00Z", "2026-03-01t09:30:00z", "2026-03-01 09:30:00 UTC"),
        *("2026-03-01T04:30:00-05:00", "2026-03-01 11:30:00 +0200", "20260301T093000Z"),
        *("2026-03-01T09:30:00.000000000Z", "2026-03-01 10:30", "2026/3/1 10:30:00"),
        *(MORNING, datetime(2026, 3, 1, 10, 30), np.datetime64("2026-03-01T10:30", "ns")),
    ],
)
def test_a_time_is_the_same_however_it_is_spelt(spelling):
    decoded = decode([GOOD | {"timestamp": spelling}], timezone="Europe/Berlin")
    assert decoded.batches[0].times.tolist() == [EPOCH * 10**6]


@pytest.mark.parametrize("spelling", [20260301, "20260301", "2026-03-01", date(2026, 3, 1)])
def test_a_date_is_its_midnight(spelling):
    assert decode([GOOD | {"timestamp": spelling}]).batches[0].times[0] == (EPOCH - 34200) * 10**6


def test_a_time_a_little_ahead_counts_as_now():
    assert decode([GOOD | {"timestamp": NOW + 3600 * 10**6}]).batches[0].times[0] == NOW


def test_numpy_and_decimal_values_are_taken():
    event = {"score": np.float32(0.25), "label": np.bool_(True), "sample_weight": Decimal(2)}
    (batch,) = decode([event | {"id": np.int64(7)}]).batches
    assert (batch.scores[0], batch.labels[0], batch.weights[0], batch.ids) == (0.25, 1, 2, ["7"])


def test_each_model_is_read_under_its_own_settings():
    events = [{"model": m, "score": 700, "label": "bad"} for m in ("card", "other", " card")]
    decoded = decode(events, models={"card": {"positive": "bad", "negative": "good"}})
    assert [(batch.model, len(batch)) for batch in decoded.batches] == [("card", 2)]
    assert faults(decoded) == [(2, "label_unknown")]


@pytest.mark.parametrize("form", [list, ndjson])
def test_fields_follow_dotted_paths(form):
    events = [{"out": {"p": {"1": 0.1}}}, {"out.p.1": 0.2}, {"out": 5}, {"score": 0.3}]
    decoded = decode(form(events), fields={"score": "out.p.1"})
    assert decoded.batches[0].scores.tolist() == [0.1, 0.2]
    assert faults(decoded) == [(3, "score_missing"), (4, "score_missing")]


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("bad", [b"{", b"7", b"[1]", b"\xff", b'{"a":' + b"[" * 10**5, b"{} {}"])
def test_line_numbers_count_blank_and_broken_lines(bad, end):
    good = json.dumps(GOOD).encode()
    decoded = decode(end.join([good, b"", bad, good, b""]))
    assert faults(decoded) == [(3, "malformed")]
    assert decoded.batches[0].lines.tolist() == [1, 4]


def test_line_numbers_hold_across_blocks_and_examples_are_bounded():
    decoded = decode(ndjson([GOOD] * 50_000 + [{}] * 500))
    assert decoded.row_counts.reasons == {"score_missing": 500}
    assert faults(decoded) == [(line, "score_missing") for line in range(50_001, 50_101)]


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
fields = st.sampled_from(["model", "id", "score", "label", "timestamp", "sample_weight", "c"])


@pytest.mark.slow
@given(st.lists(st.dictionaries(fields, scalars | st.lists(scalars, max_size=1)), max_size=6))
def test_an_event_fares_the_same_alone_as_among_any_neighbours(events):
    def fates(some):
        decoded = decode(ndjson(some), defaults={"segments": ["c"]})
        rows = [(e.line, e.reason, e.message.encode()) for e in decoded.row_counts.examples]
        for b in decoded.batches:
            rows += zip(b.lines, [b.model] * len(b), map(str, b.scores), b.labels, strict=True)
        return [row[1:] for row in sorted(rows)]

    together = fates(events)
    assert len(together) == len(events)
    assert together == [fate for event in events for fate in fates([event])]


class NotAvailable:
    """Behaves as pandas.NA does."""

    def __ne__(self, other):
        return self

    def __bool__(self):
        raise TypeError("ambiguous")


@pytest.mark.parametrize("null", [float("nan"), np.datetime64("NaT"), NotAvailable()])
def test_the_nulls_of_numpy_and_pandas_are_missing_values_and_not_text(null):
    event = {"score": 0.5} | dict.fromkeys(["id", "model", "label", "timestamp"], null)
    (batch,) = decode([event, event]).batches
    assert (batch.model, batch.ids, batch.labels.tolist()) == ("default", [None, None], [2, 2])


@pytest.mark.parametrize("field", ["id", "label", "timestamp", "score"])
def test_an_integer_too_long_to_write_is_rejected(field):
    assert decode([GOOD | {field: 10**5000}]).row_counts.rejected == 1


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'[{"score": 0.8, "label": 1},{"score":', "not valid JSON"),
        (b'{\n  "score": 0.8,\n  "label": 1,\n}', "line"),
        (b'[\n  {"score": 0.8},\n]', "not valid JSON"),
    ],
)
def test_a_broken_document_gets_its_one_syntax_error(body, words):
    (error,) = decode(body).row_counts.examples
    assert (error.reason, words in error.message) == ("malformed", True)


def test_keys_that_the_first_line_lacks_and_an_object_over_several_lines_are_read():
    assert decode(ndjson([{"score": 1}, GOOD])).batches[0].labels.tolist() == [2, 1]
    assert decode(b'{"score":0.8,"m":{"a":1}\n, "label":1\n}').batches[0].labels.tolist() == [1]
