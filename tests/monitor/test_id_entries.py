"""The loops over entries, against plain Python. `brute_force.py` is the twin of the join's."""

import numpy as np
import pytest

from streameval.ingest.join_loop import rounded
from streameval.storage import id_entries
from streameval.storage.id_entries import AMOUNT, ARRIVED, SEGMENTS, Packing
from tests.monitor.rig import DAY, START, Rig


@pytest.mark.parametrize("seed", range(5))
def test_a_merge_keeps_the_last_version_of_each_entry_in_order(seed):
    chance = np.random.default_rng(seed)
    shapes = zip(chance.integers(SEGMENTS, SEGMENTS + 3, 4), chance.integers(0, 40, 4), strict=True)
    parts = [chance.integers(-2, 3, shape) for shape in shapes]
    height = max(map(len, parts))
    versions = {
        tuple(entry[: ARRIVED + 1]): entry + [0] * (height - len(entry))
        for part in parts
        for entry in part.T.tolist()
    }
    assert id_entries.latest(parts).T.tolist() == sorted(versions.values())


@pytest.mark.parametrize("size", [0, 1, 33, 5000])
@pytest.mark.parametrize("wanted", [0, 3, 700])
def test_a_search_finds_every_place_of_every_wanted_hash(size, wanted):
    chance = np.random.default_rng(size)
    highs, sought = (np.sort(chance.integers(-size, size + 1, count)) for count in (size, wanted))
    expected = np.flatnonzero(np.isin(highs, sought))
    assert id_entries.matches(highs, sought).tolist() == expected.tolist()


def test_each_models_piece_of_a_packed_matrix_reads_back_alone():
    chance, extremes = np.random.default_rng(0), np.iinfo(np.int64)
    matrix = np.array([chance.integers(-span, span, 9) for span in (1, 200, 2**31, extremes.max)])
    matrix[-1, :2] = extremes.min, extremes.max
    pieces = [packing.unpack(data) for packing, data in Packing.pack(matrix, (0, 4, 4, 9))]
    assert [piece.shape[1] for piece in pieces] == [4, 0, 5]
    assert np.hstack(pieces).tolist() == matrix.tolist()


def test_entries_that_were_stored_with_fewer_lines_get_blank_ones_before_their_segments():
    entries = id_entries.blank(2, SEGMENTS + 1)
    entries[:AMOUNT], entries[SEGMENTS] = 5, 7
    stored = np.delete(entries, slice(AMOUNT, SEGMENTS), axis=0)
    assert id_entries.with_newer_lines(stored, AMOUNT).tolist() == entries.tolist()


@pytest.mark.parametrize(
    ("score", "again", "is_same"),
    [
        (0.123456, 0.12, True),
        (0.12, 0.123456, True),
        (0.0001234, 0.00012, True),
        (0.615, 0.61, True),
        (0.616, 0.61, False),
        (0.123456, 0.1, False),
        (0.121, 0.124, False),
        (60.4, 60, True),
        (40.4, 40, False),
    ],
)
def test_a_later_score_is_a_repeat_if_either_is_the_other_rounded(score, again, is_same):
    rig = Rig()
    rig.send({"id": 1, "score": score, "timestamp": START - DAY})
    receipt = rig.send({"id": 1, "score": again, "timestamp": START - DAY + 7200})
    assert (receipt.duplicates, receipt.rejected) == ((1, 0) if is_same else (0, 1))


@pytest.mark.parametrize("places", range(8))
def test_the_loop_rounds_as_python_does(places):
    chance = np.random.default_rng(places)
    halves = (10 * chance.integers(-(10**6), 10**6, 500) + 5) / 10 ** (places + 1)
    scores = [*halves.tolist(), *(np.arange(64) / 32).tolist(), *chance.normal(size=500).tolist()]
    assert [rounded(score, places) for score in scores] == [round(x, places) for x in scores]
