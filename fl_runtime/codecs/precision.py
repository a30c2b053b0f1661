"""Float32 values as the bytes of a narrower type, and back."""

from typing import Literal

import numpy as np

from pinchlab.fl_runtime.transport import Weights

Precision = Literal["float32", "float16", "bfloat16"]
WIDTH: dict[Precision, int] = {"float32": 4, "float16": 2, "bfloat16": 2}


def narrow(values: Weights, precision: Precision) -> bytes:
    """Return values as little-endian bytes of this precision, rounded as torch rounds."""
    if precision == "bfloat16":
        # NumPy lacks this type. It is the upper half of a float32, with ties going to even.
        words = values.view(np.uint32)
        return ((words + 0x7FFF + (words >> 16 & 1)) >> 16).astype("<u2").tobytes()
    with np.errstate(over="ignore"):
        return values.astype(f"<f{WIDTH[precision]}", copy=False).tobytes()


def widen(content: bytes | memoryview, precision: Precision) -> Weights:
    """Return the float32 values of bytes that `narrow` made."""
    if precision == "bfloat16":
        return (np.frombuffer(content, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(content, f"<f{WIDTH[precision]}").astype(np.float32, copy=False)


def rounded(values: Weights, precision: Precision) -> Weights:
    return values if precision == "float32" else widen(narrow(values, precision), precision)
