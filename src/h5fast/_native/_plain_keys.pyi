from typing import Any

from numpy.typing import NDArray

def is_plain_key(array: NDArray[Any], key: object) -> bool:
    """Whether h5py takes this key, and as NumPy does."""
