"""The array types and label codes that all layers share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Labels = NDArray[np.int8]
Mask = NDArray[np.bool_]
Codes = NDArray[np.uint8]  # each row's bin

NEGATIVE, POSITIVE, UNLABELLED = 0, 1, 2
LABELLED = POSITIVE  # of an event with classes, beside which stand the classes that it has
WITHDRAWN = 3  # a label that makes its prediction unlabelled; the join turns it into that

# Products of four sums of such weights (MCC) neither overflow nor vanish.
MIN_WEIGHT, MAX_WEIGHT = 1e-50, 1e50
