"""What errors too small for a wrong formula suggest, when nothing better explains them."""

import numpy as np

from gpuwatch.dtypes import is_float
from gpuwatch.judge.causes.failure import Failure

_NARROW = 2.0**-13  # Of the range of the expected values.
_LEAST_SHARE = 1 / 20
_RELATIVELY_NARROW = 2.0**-7
_FLOAT32_ROUNDOFF = 2.0**-24
_FEWEST = 8


def narrow_miss(failure: Failure) -> str | None:
    wrong, stored = failure.wrong, failure.score.part.dtype
    if not wrong.any() or (wrong & ~failure.finite).any() or not is_float(stored) or stored.itemsize < 4:
        return None
    error, size = np.abs(failure.error[wrong]), np.abs(failure.expected[wrong])
    relative = error / size
    if stored == np.float32 and wrong.sum() >= _FEWEST and relative.max() > _RELATIVELY_NARROW:
        # Rounding near 1 errs by up to one roundoff, whatever the size of the result.
        near_one = _FLOAT32_ROUNDOFF / 4 < error.max() < 2.5 * _FLOAT32_ROUNDOFF
        if near_one and size.max() > 16 * error.max():
            return (
                f"Only results below {size.max() * 1.01:.3g} are wrong, and by no more than rounding near 1, "
                "as when log(1 + x) or exp(x) − 1 stands for log1p or expm1."
            )
    expected = failure.expected[failure.finite]
    # Beside an offset of 1,000, any error is narrow.
    scale = np.ptp(expected) if expected.size >= _FEWEST else np.abs(expected).max()
    if error.max() >= _NARROW * scale or wrong.sum() < _LEAST_SHARE * expected.size:
        return None
    typical = float(np.median(relative))
    if stored == np.float64 and _FLOAT32_ROUNDOFF / 64 < typical < 64 * _FLOAT32_ROUNDOFF:
        return (
            "The errors are as small as float32's, as when a literal, a variable or a function is not double."
        )
    if typical < _RELATIVELY_NARROW and failure.score.measured:
        return (
            "A miss this narrow can be a misplaced epsilon, a shortened constant, a fast approximation "
            "or a rounded table."
        )
    return None
