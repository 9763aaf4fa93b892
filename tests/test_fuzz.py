import random

import pytest

from tests.fuzz import TARGETS


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_a_few_mutations_get_an_answer_and_lose_no_row(target, tmp_path):
    attempt = TARGETS[target](tmp_path)
    for seed in range(30):
        attempt(random.Random(seed))
