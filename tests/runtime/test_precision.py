"""The scan for the largest value, which decides whether data survives float32."""

import numpy as np
import pytest

from scrygpu._runtime.precision import largest_magnitude


@pytest.mark.parametrize("place", [(0, 0), (250, 7), (-2, -1)], ids=str)
@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda x: x[::2]])
def test_the_largest_finite_value_is_found_in_any_block(place, view):
    values = np.ones((500, 400))
    values[place], values[2, 3], values[400, 9] = -7, np.nan, np.inf
    assert largest_magnitude(view(values)) == 7
