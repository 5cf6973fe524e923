"""Takes an instrument's artefacts out of a field's values."""

from collections import Counter

import numpy as np

from symid.data.clipping import without_clipping
from symid.data.outliers import without_outliers


def cleaned(values: np.ndarray) -> tuple[np.ndarray, Counter[str]]:
    """Values of shape (t, *space) with NaN for what is unknown, and how many of each kind were changed."""
    values, outliers = without_outliers(values)
    values, clipped = without_clipping(values)
    return values, Counter(outliers=outliers, clipped=clipped)
