"""Counts and maxima of the differences between two arrays, in one pass over cache-sized blocks."""

import math
import os
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from gpuwatch.comparison.block_arithmetic import RunningStatistics, precision_of
from gpuwatch.comparison.blocks import BLOCK, FLOAT64, as_operand, blocks, lossless
from gpuwatch.dtypes import Array, DType, is_float
from gpuwatch.errors import InputError

_FLOAT32 = np.dtype(np.float32)
_NARROW_BLOCK = 1 << 16
_ELEMENTS_PER_THREAD = 1 << 20
_MOST_THREADS = 8
_CACHE_LINE = 64
# Tolerances between these, and their quotients, are normal float32 numbers.
_NARROW_TOLERANCES = (1e-18, 1e18)

_Operands = tuple[Array, Array, Any, Any]


@dataclass(slots=True, frozen=True)
class Statistics:
    """With a the actual value, e the expected one and limit = atol + rtol·|e|.

    Counts are exactly those of float64 arithmetic. Maxima are over the elements where a and e are both
    finite, are 0 if there is none, and may carry float32 rounding.
    """

    wrong: int  # |a − e| > limit, or counted in `non_finite`.
    total: int
    non_finite: int  # a or e is NaN or infinite, less the matches that `equal_nan` accepts.
    max_abs: float  # |a − e|
    max_rel: float  # |a − e| / |e|, where e ≠ 0.
    # |a − e| / 2^(max(⌊log2 |e|⌋, emin) − m), where a's type has m stored mantissa bits and its smallest
    # normal number is 2^emin. The divisor is 1 for integers.
    max_ulp: float
    budget: float  # |a − e| / limit, with 0 / 0 as 0 and anything else over 0 as infinity.
    max_expected: float  # |e|, wherever e is finite.
    all_zero: bool  # Both arrays hold zeros and nothing else.
    # Flat, in C order: the first element counted in `non_finite`, or else the first to reach `budget`.
    # Above 2^20 elements, where both arrays are stored in one other order, "first" goes by that order.
    worst_index: int


def gather(actual: Array, expected: Array, rtol: Any, atol: Any, *, equal_nan: bool = False) -> Statistics:
    """Compare arrays of one shape. `rtol` and `atol` are numbers, or arrays that broadcast to it."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        raise InputError(f"cannot compare shape {actual.shape} with shape {expected.shape}")
    operands = (actual, expected, as_operand(rtol), as_operand(atol))
    if actual.size > _ELEMENTS_PER_THREAD and (axes := _storage_order(actual)) == _storage_order(expected):
        return _gather_along(axes, operands, equal_nan)
    return _gather(operands, equal_nan)


def _storage_order(array: Array) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def _gather_along(axes: list[int], operands: _Operands, equal_nan: bool) -> Statistics:
    """Walk the axes in the given order, since reading across the stored one misses the cache."""
    shape = operands[0].shape
    actual, expected, rtol, atol = (
        np.broadcast_to(operand, shape).transpose(axes) if isinstance(operand, np.ndarray) else operand
        for operand in operands
    )
    found = _gather((actual, expected, rtol, atol), equal_nan)
    index = np.unravel_index(found.worst_index, actual.shape)
    flat = sum(int(place) * math.prod(shape[axis + 1 :]) for axis, place in zip(axes, index, strict=True))
    return replace(found, worst_index=flat)


def _gather(operands: _Operands, equal_nan: bool) -> Statistics:
    actual = operands[0]
    threads = min(actual.size // _ELEMENTS_PER_THREAD, usable_cores(), _MOST_THREADS)
    if threads < 2:
        return _statistics(_scan(operands, None, equal_nan), actual.size)

    from concurrent.futures import ThreadPoolExecutor

    edges = [actual.size * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads - 1) as pool:
        spans = [(edges[part], edges[part + 1]) for part in range(threads)]
        later = [pool.submit(_scan, operands, span, equal_nan) for span in spans[1:]]
        running = _scan(operands, spans[0], equal_nan)
        for future in later:
            running.absorb(future.result())
    return _statistics(running, actual.size)


def largest_finite(array: Array) -> float:
    """Return the largest finite magnitude, or 0."""
    largest = 0.0
    with np.errstate(all="ignore"):
        for _, (values,) in blocks([np.asarray(array)], [FLOAT64]):
            top = max(values.max(), -values.min())
            if not math.isfinite(top):
                top = np.abs(values).max(where=np.isfinite(values), initial=0.0)
            largest = max(largest, float(top))
    return largest


@cache
def usable_cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1


def _scan(operands: _Operands, span: tuple[int, int] | None, equal_nan: bool) -> RunningStatistics:
    actual, expected, rtol, atol = operands
    running = RunningStatistics(precision_of(actual.dtype), equal_nan)
    with np.errstate(all="ignore"):
        if actual.size > BLOCK and _suits_float32(*operands):
            scratch = _scratch(_NARROW_BLOCK, _FLOAT32)
            for start, (a, e) in blocks(operands[:2], (_FLOAT32, _FLOAT32), span, _NARROW_BLOCK):
                if not running.add_narrow(start, a, e, rtol, atol, scratch[:, : len(a)]):
                    for offset, wide in blocks((a, e, rtol, atol), (FLOAT64,) * 4):
                        running.add(start + offset, wide, np.empty((3, len(wide[0]))))
        else:
            scratch = _scratch(min(actual.size, BLOCK), FLOAT64)
            dtypes = (lossless(actual.dtype), lossless(expected.dtype), FLOAT64, FLOAT64)
            for start, block in blocks(operands, dtypes, span):
                running.add(start, block, scratch[:, : len(block[0])])
    return running


def _scratch(length: int, dtype: DType) -> Array:
    if length < BLOCK:
        return np.empty((3, length), dtype)
    # NumPy aligns to 16 bytes, and vector stores that straddle cache lines take twice as long.
    spare = np.empty(3 * length * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray((3, length), dtype, spare, -spare.ctypes.data % _CACHE_LINE)


def _suits_float32(actual: Array, expected: Array, rtol: Any, atol: Any) -> bool:
    low, high = _NARROW_TOLERANCES
    return all(array.itemsize <= (4 if is_float(array.dtype) else 2) for array in (actual, expected)) and all(
        isinstance(value, float) and (value == 0 or low < value < high) for value in (rtol, atol)
    )


def _statistics(running: RunningStatistics, total: int) -> Statistics:
    return Statistics(
        wrong=running.wrong + running.non_finite,
        total=total,
        non_finite=running.non_finite,
        max_abs=running.max_abs,
        max_rel=running.max_rel,
        max_ulp=running.max_ulp,
        budget=running.budget,
        max_expected=running.max_expected,
        all_zero=total > 0 and running.finite_only and running.max_abs == running.max_expected == 0,
        worst_index=running.worst_index if running.first_non_finite is None else running.first_non_finite,
    )
