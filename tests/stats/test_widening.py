import numpy as np
import pytest

from streameval.stats.arguments import widened

RANDOM = np.random.default_rng(0)
POWERS = np.arange(512, dtype=np.uint32) << 23
SHORT = [f"{digits}e{power}" for digits in range(1, 100) for power in range(-46, 37)]
SAMPLES = {
    "every float16": np.arange(1 << 16, dtype=np.uint16).view(np.float16),
    "all magnitudes": RANDOM.integers(1 << 32, size=300_000, dtype=np.uint32).view(np.float32),
    "round powers of two": np.concatenate([POWERS - 1, POWERS, POWERS + 1]).view(np.float32),
    "subnormal": np.arange(5000, dtype=np.uint32).view(np.float32),
    "short decimals": np.array(SHORT, np.float32),
    "ties": (RANDOM.integers(1 << 24, size=500) * 2.0 ** np.c_[-14:14]).astype(np.float32).ravel(),
    "strided": RANDOM.random((20_000, 2), np.float32)[:, 1],
}


@pytest.mark.parametrize("values", SAMPLES.values(), ids=SAMPLES)
def test_a_narrow_float_becomes_its_shortest_spelling(values):
    np.testing.assert_array_equal(widened(values), [float(str(x)) for x in values])


def test_float64_is_not_even_copied():
    values = np.ones(3)
    assert widened(values) is values
