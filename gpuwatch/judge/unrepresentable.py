"""Reference values that an output cannot hold, or need not match: they are clamped, wrapped or left out."""

import numpy as np

from gpuwatch.comparison.tolerances import unit_roundoff
from gpuwatch.dtypes import Array, DType, float_info, is_float
from gpuwatch.judge.references import Sides
from gpuwatch.judge.score import Score
from gpuwatch.workloads.images.formats import Format


def clamp(result: Score, format: Format) -> None:
    """A store clamps to the format's range, and what it makes of NaN is up to the driver."""
    result.expected = np.clip(result.expected.astype(np.float64), *format.range)
    if (nans := np.isnan(result.expected)).any():
        leave_out(result, nans)


def keep_representable(result: Score, stored: DType, wraps: bool, overflows: bool) -> None:
    """Set aside the elements whose reference the output's type cannot hold, unless it `overflows` then."""
    expected = result.expected
    if is_float(stored):
        high = float(float_info(stored).max) * (1 + unit_roundoff(stored) / 2)
        low = -high
    else:
        low, high = np.iinfo(stored).min, np.iinfo(stored).max
    if is_float(expected.dtype):
        expected = result.expected = expected.astype(np.float64, copy=False)
    if low <= expected.min().item() and expected.max().item() <= high:
        return
    outside = ~((expected >= low) & (expected <= high))
    if result.judged is not None:
        outside &= result.judged
    if is_float(stored) and overflows:
        result.expected = np.where(outside, expected * np.inf, expected)
    elif is_float(stored) and result.equal_nan:
        leave_out(result, outside & np.isfinite(expected))
    # An image may wrap such an integer or saturate it.
    elif not is_float(stored) and not is_float(expected.dtype) and not (wraps and result.part.buffer.image):
        if wraps:
            result.expected, result.wrapped = expected.astype(stored), int(outside.sum())
    else:
        leave_out(result, outside)


def excuse_undefined(result: Score, sides: Sides | None, nans_given: bool) -> None:
    """A NaN that the reference made of infinities, as in inf − inf, belongs to its order of operations.

    Only one that came from a NaN among the inputs has to come out of the kernel as well.
    """
    undefined = np.isnan(result.expected) & ~np.isnan(result.actual)
    if not undefined.any():
        return
    if nans_given:
        if not sides or (tamed := sides.sensitivity.without_infinities(result.part)) is None:
            return
        undefined &= ~np.isnan(tamed)
    leave_out(result, undefined)


def leave_out(result: Score, elements: Array) -> None:
    if result.judged is not None:
        elements = elements & result.judged
    result.judged = ~elements if result.judged is None else result.judged & ~elements
    result.unjudged += int(elements.sum())
