"""A gain or an offset common to a whole tensor, which a narrow type's limit for each element would hide."""

import math
from dataclasses import dataclass

import numpy as np

from gpuwatch.comparison.tolerances import unit_roundoff
from gpuwatch.comparison.weakness import scattered
from gpuwatch.dtypes import Array
from gpuwatch.judge.tolerance.arithmetic import Arithmetic
from gpuwatch.text import format_number

_SAMPLE = 1 << 14
_FEWEST = 16  # Elements that carry weight.
_LARGEST_DRIFT = 2.0**-6
_LARGEST_SHARED = 1 / 32


@dataclass(frozen=True, slots=True)
class _Fit:
    amount: float
    scatter: float  # Of the errors about the fit, in the same unit.
    allowed: float


def bias(
    arithmetic: Arithmetic, actual: Array, expected: Array, counted: Array, movement: Array, typical: float
) -> str:
    """Finish the sentence "'y' is …" if rounding cannot explain its bias, and otherwise return ""."""
    places = scattered(expected.size, _SAMPLE)
    given, right, moves = (each.flat[places].astype(np.float64) for each in (actual, expected, movement))
    scale = np.abs(right) + typical
    denormal = (right != 0) & (
        np.abs(right) < max(arithmetic.flushable, arithmetic.precision.smallest_normal)
    )
    usable = counted.flat[places] & np.isfinite(given) & ~denormal & (8 * moves < scale)
    if np.count_nonzero(usable) < _FEWEST:
        return ""
    errors, right, moves, scale = (each[usable] for each in (given - right, right, moves, scale))
    if right.std() <= np.abs(right).mean() / 8:
        return ""  # Results that are all alike are all rounded alike.
    weights = 1 / (scale / 32 + moves)
    level = max(typical, float(np.median(np.abs(right))))
    alike = np.unique(right, return_inverse=True)[1]
    alike = np.where(moves > 0, alike, alike.size + np.arange(alike.size))  # A ReLU's zeros are not rounded.
    gain, offset = (
        _fit(arithmetic, errors * weights, basis * weights, moves * weights, alike)
        for basis in (right, np.full(right.shape, level))
    )
    # The one that leaves less unexplained describes the errors.
    if abs(gain.amount) * offset.scatter >= abs(offset.amount) * gain.scatter:
        if abs(gain.amount) <= gain.allowed:
            return ""
        how = f"{abs(gain.amount):.1%} too {'large' if gain.amount > 0 else 'small'}"
        return f"{how} throughout; rounding could account for {gain.allowed:.1%}"
    if abs(offset.amount) <= offset.allowed:
        return ""
    how = f"{format_number(abs(offset.amount) * level)} too {'high' if offset.amount > 0 else 'low'}"
    return f"{how} throughout; rounding could account for {format_number(offset.allowed * level)}"


def _fit(arithmetic: Arithmetic, errors: Array, basis: Array, moves: Array, alike: Array) -> _Fit:
    """`alike` numbers the distinct results. Equal ones share their error, and so count as one."""
    power = float(basis @ basis)
    amount = float(errors @ basis) / power
    scatter = math.sqrt(float(np.square(errors - amount * basis).sum()) / power)
    shares = np.square(basis) / power
    effective = 1 / float(np.square(shares).sum())
    if 1 / float(np.square(np.bincount(alike, shares)).sum()) < _FEWEST:
        return _Fit(amount, scatter, math.inf)
    roundoff, terms = arithmetic.precision.roundoff, arithmetic.accumulations
    # Rounding towards zero, and cutting operands, err the same way at every step.
    truncation = min((8 + terms) * roundoff, max(_LARGEST_DRIFT, 4 * roundoff))
    # A sum's error is common to the elements that it normalises, which are about as many as its terms.
    shared = min(math.sqrt(terms) * roundoff, _LARGEST_SHARED) / math.sqrt(max(1, effective / terms))
    amplified = float(moves @ np.abs(basis)) / power / 2
    # Rounding that drifts further than these also scatters, as a wrong factor does not.
    allowed = max(truncation, shared, amplified) + unit_roundoff(arithmetic.output) + 2 * scatter
    return _Fit(amount, scatter, allowed)
