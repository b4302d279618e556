"""The limit of each element of one tensor, widened stage by stage for only as long as its errors need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from gpuwatch.comparison.tolerances import unit_roundoff
from gpuwatch.dtypes import Array, DType, float_info
from gpuwatch.judge.tolerance.arithmetic import IMPRECISE, SINGLE, Arithmetic, typical_of
from gpuwatch.judge.tolerance.bias import bias
from gpuwatch.judge.tolerance.builtin_bounds import blanket
from gpuwatch.judge.tolerance.sensitivity import Sensitivity
from gpuwatch.judge.tolerance.storage import MARGIN
from gpuwatch.model.findings import Finding
from gpuwatch.text import count_of
from gpuwatch.workloads.buffers import Part

_INPUT_ROUNDINGS = 16
_LARGEST_SCALE = 1024.0  # Beyond the patterns lie sentinels such as -1e9, which say nothing of the scale.
_FAR = 32  # Times the limit. Further draws cannot make up for this much, unless they tip a tie.
_MANY = 64
_PAIRS_FOR_A_TIE = 4
_STORED_ROUNDINGS = 2
_OVERSTATED = 2 * MARGIN  # How much less than its share of the limit storage usually costs.
_NOTABLE_LOSS = 1 / 64  # Of a tensor's sum of magnitudes.


@dataclass(slots=True)
class Measured:
    limit: Array
    budget: float  # The largest share of it that was used.
    bias: str = ""  # If so, it finishes the sentence "'y' is …".
    notes: list[Finding] = field(default_factory=list)  # They hold if the tensor passes.
    usual: float = IMPRECISE  # The budget up to which it is not remarkable.


def integer_limit(arithmetic: Arithmetic, sensitivity: Sensitivity, part: Part, errors: Array) -> Array:
    """Return how far each result moves; `errors` is 0 where an element is not judged."""
    limit = np.zeros(errors.shape)
    for movement in sensitivity.to_inputs(part, arithmetic.nudge):
        limit = movement
    erring, base = errors > 0, limit
    if (errors > limit).any():
        limits = (np.maximum(base, each) for each in sensitivity.to_rounding(part, arithmetic))
        limit = _settled(errors[erring], erring, base, limits, enough=1)
    return limit


def unsettled(arithmetic: Arithmetic, sensitivity: Sensitivity, part: Part, infinities: Array) -> Array:
    """Return those of the reference's `infinities` that rounding can change, as in inf·sin(π)."""
    moved = np.zeros(infinities.shape, bool)
    inside = islice(sensitivity.to_rounding(part, arithmetic), _PAIRS_FOR_A_TIE)
    for movement in chain(inside, sensitivity.to_inputs(part, arithmetic.nudge)):
        moved |= infinities & (movement > 0)
        if (moved == infinities).all():
            break
    return moved


class FloatTensor:
    def __init__(
        self,
        arithmetic: Arithmetic,
        sensitivity: Sensitivity,
        part: Part,
        actual: Array,
        expected: Array,
        judged: Array | None,
        other_draws: Array,
    ) -> None:
        self._arithmetic, self._sensitivity, self._part = arithmetic, sensitivity, part
        self._actual, self._expected = actual, expected
        self._counted = np.isfinite(expected) if judged is None else np.isfinite(expected) & judged
        self._magnitude = np.where(self._counted, np.abs(expected), 0.0)
        self._typical = max(typical_of(self._magnitude), typical_of(other_draws))
        self._flushable = (self._magnitude < arithmetic.flushable) & (self._magnitude > 0)
        self._slack = arithmetic.slack(self._magnitude, self._flushable)
        excess = np.subtract(actual, expected, dtype=np.float64)
        np.abs(excess, out=excess)
        excess -= self._slack
        finite = np.isfinite(excess)
        self.all_finite = bool(finite.all())
        if not self.all_finite and arithmetic.storage == np.float16:
            # It takes an error this large to overflow, which an unstable result may be allowed.
            room = float(float_info(arithmetic.output).max) - self._magnitude * (actual == expected * np.inf)
            excess, finite = np.where(finite, excess, room), np.ones_like(finite)
        self._erring = self._counted & finite & (excess > 0)
        self._excess = excess[self._erring]
        self._base = arithmetic.limit(self._magnitude, self._typical)
        self._ceiling = arithmetic.ceiling(self._magnitude)
        self._movement: Array | None = None
        self._of_storage: Array | float = 0.0  # Its share of the limit.

    def measure(self) -> Measured:
        arithmetic = self._arithmetic
        limit = self._capped(self._base)
        notes = list(self._lost_to_flushing())
        if (budget := self._used(limit)) <= IMPRECISE:
            return Measured(limit + self._slack, budget, notes=notes)
        if arithmetic.storage is not None and budget > 1:
            self._allow_for_storage(arithmetic.storage)
            limit = self._capped(self._base) + self._of_storage
        stores = bool(np.any(self._of_storage))
        narrow = stores or arithmetic.precision.narrow
        # A narrow type has no margin to spare, so its kernels often use more than that.
        enough = 1 if narrow else IMPRECISE
        if not stores or self._used(limit) > 1:
            for movement in self._sensitivity.to_inputs(self._part, arithmetic.nudge):
                self._movement, limit = movement, self._capped(self._base + movement) + self._of_storage
                if self._used(limit) <= IMPRECISE:
                    break
        if self._used(before := limit) > enough:
            limits = (each + self._of_storage for each in self._with_rounding_inside())
            limit = _settled(self._excess, self._erring, limit, limits, enough)
            if self._used(limit) > enough:
                limit = np.maximum(limit, self._capped(limit + self._for_the_unseen(limit)))
            notes += self._instability(before, limit)
        budget = self._used(limit)
        biased = self._bias() if narrow and IMPRECISE < budget <= 1 else ""
        # The trials of storage end as soon as the errors fit.
        return Measured(limit + self._slack, budget, biased, notes, 1 if stores else IMPRECISE)

    def _allow_for_storage(self, dtype: DType) -> None:
        base = self._capped(self._base)
        typical = 0.0 if self._arithmetic.relative else self._typical
        # Without this, the trials would go on until each element had had a large error by chance.
        floor = _STORED_ROUNDINGS * unit_roundoff(dtype) * np.maximum(self._magnitude, typical)
        limits = (
            base + each + floor * (each > 0) for each in self._sensitivity.to_storage(self._part, dtype)
        )
        self._of_storage = _settled(self._excess, self._erring, base, limits, enough=1) - base

    def _capped(self, limit: Array) -> Array:
        return limit if math.isinf(self._ceiling) else np.minimum(limit, self._ceiling)

    def _used(self, limit: Array) -> float:
        return float((self._excess / limit[self._erring]).max(initial=0.0))

    def _with_rounding_inside(self) -> Iterator[Array]:
        of_inputs = 0.0 if self._movement is None else self._movement
        base, known = self._capped(self._base), self._capped(self._base + of_inputs)
        flushable = self._arithmetic.flushable
        # Elsewhere the typical value's share of the limit is what leaves a narrow type some margin.
        margin = 2 if self._arithmetic.relative and self._arithmetic.precision.narrow else 1
        for movement in self._sensitivity.to_rounding(self._part, self._arithmetic):
            self._movement = np.maximum(of_inputs, movement)
            # A result that can move among the denormals can be flushed from there.
            flushed = np.where(self._magnitude - movement < flushable, np.minimum(movement, flushable), 0.0)
            # The ceiling does not hold here: the model leaves exact results alone, and a tie is not one.
            yield np.maximum(known, base + margin * movement + flushed)

    def _for_the_unseen(self, limit: Array) -> Array | float:
        """Return cruder allowances for what the model of rounding did not get to see."""
        arithmetic = self._arithmetic
        coverage = self._sensitivity.coverage(arithmetic)
        builtins = arithmetic.calls - coverage.builtins if coverage.complete else arithmetic.calls
        allowance = blanket(builtins, self._magnitude, self._typical, arithmetic)
        if arithmetic.whole_inputs and (coverage.exact_sums or not coverage.complete):
            # Whole inputs are never nudged, so cancellation among them has gone unmeasured.
            roundoff = min(arithmetic.precision.roundoff, SINGLE.roundoff if coverage.complete else 1)
            allowance += 16 * arithmetic.steps * roundoff * math.sqrt(arithmetic.accumulations)
        # Where a formula cancels to nothing, fusing a product and a sum leaves the product's rounding.
        if self._used(limit + allowance) > 1 and not (coverage.complete and self._magnitude.any()):
            scale = min(self._sensitivity.input_scale(), _LARGEST_SCALE)
            floor = _INPUT_ROUNDINGS * arithmetic.precision.roundoff * scale
            if not self._magnitude.any() or self._narrowly_misses_in_float32(limit + allowance, floor):
                allowance += floor
        return allowance

    def _narrowly_misses_in_float32(self, limit: Array, floor: float) -> bool:
        """Nudging the inputs cannot show the cancellation in `1 - tanh(x)**2`, since it does not move."""
        drift = self._sensitivity.drift_in_float32(self._part)
        if drift is None:
            return False
        excess = (drift - limit - self._slack)[self._counted & np.isfinite(drift)]
        return bool(0 < excess.max(initial=0.0) <= floor)

    def _instability(self, before: Array, limit: Array) -> Iterator[Finding]:
        """Say what it cost to allow for the rounding inside the formula."""
        name, erring = self._part.name, self._erring
        scale = self._magnitude + (0.0 if self._arithmetic.relative else self._typical)
        half_the_digits = math.sqrt(self._arithmetic.precision.roundoff) * scale[erring]
        if lost := np.count_nonzero(self._excess > np.maximum(before[erring], half_the_digits)):
            message = (
                f"Rounding inside the formula, as in a cancellation, a large angle or a tie, costs "
                f"{count_of(int(lost), 'element')} of '{name}' over half the digits."
            )
            yield Finding("imprecise", message, name)
        values = self._magnitude > 0
        if 2 * np.count_nonzero(values & (limit > np.maximum(2 * before, scale / 4))) > np.count_nonzero(
            values
        ):
            message = f"The reference for '{name}' is so unstable that most values could have been 25% off."
            yield Finding("weak", message, name)

    def _lost_to_flushing(self) -> Iterator[Finding]:
        arithmetic, name = self._arithmetic, self._part.name
        if not (denormal := self._flushable).any():
            return
        step = float(float_info(arithmetic.output).smallest_subnormal)
        errors = np.abs(self._actual[denormal].astype(np.float64) - self._expected[denormal])
        beyond = errors - np.maximum(step, self._base[denormal])
        lost = float(errors[beyond > 0].sum() / self._magnitude.sum())
        if lost > _NOTABLE_LOSS:
            message = (
                f"Values that are denormal in {arithmetic.output} were flushed or wrong in "
                f"{count_of(int((beyond > 0).sum()), 'element')} of '{name}'. A device may flush them, "
                f"but these errors add up to {f'{lost:.0%} of' if lost < 1 else 'more than'} all the values."
            )
            yield Finding("imprecise", message, name)

    def _bias(self) -> str:
        def found() -> str:
            movement = np.zeros(self._magnitude.shape) if self._movement is None else self._movement
            # Where a result is unstable, as at a tie, storage may cost all of its share.
            steady = self._of_storage < self._magnitude / 4
            movement = movement + self._of_storage / np.where(steady, _OVERSTATED, 1)
            return bias(
                self._arithmetic, self._actual, self._expected, self._counted, movement, self._typical
            )

        if not found():
            return ""
        list(islice(self._with_rounding_inside(), 2))
        return found()


def _settled(errors: Array, erring: Array, limit: Array, limits: Iterator[Array], enough: float) -> Array:
    """Take ever wider limits until the errors fit, or until more of them plainly would not help."""
    wrong, idle = np.count_nonzero(errors > limit[erring]), 0
    for pairs, limit in enumerate(limits, 1):
        shares = errors / limit[erring]
        earlier, wrong = wrong, np.count_nonzero(shares > 1)
        if not wrong:
            if pairs > 2 or shares.max(initial=0.0) <= enough:
                break
            continue
        idle = idle + 1 if 4 * wrong > 3 * earlier else 0
        far = np.count_nonzero(shares > _FAR)
        if (idle >= 2 and far >= _MANY) or (idle >= _PAIRS_FOR_A_TIE and (far or wrong >= _MANY)):
            break
    return limit
