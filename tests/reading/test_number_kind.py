import ml_dtypes
import numpy as np
import pytest

from h5fast._native._arrays import number_kind


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("?", "b"), ("i2", "i"), ("u8", "u"), (">f4", "f"), (ml_dtypes.bfloat16, "f"), ("S4", None)],
)
def test_number_kind_is_numpys_letter(dtype, kind):
    assert number_kind(np.dtype(dtype)) == kind
