"""Type names for NumPy data."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Image: TypeAlias = NDArray[np.uint8]

# One element of a structured array. Its fields read as attributes, inside kernels and out.
Record: TypeAlias = Any
