"""Holding one tensor to its tolerance."""

import numpy as np

from gpuwatch.comparison.statistics import Statistics
from gpuwatch.comparison.tolerances import Tolerance, pair_tolerance, unit_roundoff
from gpuwatch.dtypes import Array, DType, float_info, is_float
from gpuwatch.errors import InputError
from gpuwatch.judge.evidence import Evidence
from gpuwatch.judge.images.allowance import ImageAllowance
from gpuwatch.judge.references import Sides
from gpuwatch.judge.score import Score
from gpuwatch.judge.tolerance.arithmetic import Arithmetic
from gpuwatch.judge.tolerance.measured import FloatTensor, integer_limit, unsettled
from gpuwatch.judge.unrepresentable import clamp, excuse_undefined, keep_representable, leave_out
from gpuwatch.model.results import Tensor
from gpuwatch.workloads.buffers import Part, float_fields
from gpuwatch.workloads.errors import WorkloadError
from gpuwatch.workloads.recording import Callback, Expectation
from gpuwatch.workloads.torch_reference import TorchReference

Override = tuple[float | None, float | None]  # rtol and atol from the command line.

NON_FINITE_PATTERNS = ("special", "masked")


def score(
    evidence: Evidence, expectation: Expectation, sides: Sides, part: Part, override: Override
) -> tuple[Score, Tensor, Statistics]:
    actual = sides.actual[part]
    stored = _stored_type(part, actual)
    pattern = evidence.recording.case.pattern
    mask = None if expectation.view else expectation.mask(part)
    result = Score(part, actual, sides.expected[part], mask, equal_nan=pattern in NON_FINITE_PATTERNS)
    computed = isinstance(expectation.reference, Callback)
    format = None if expectation.view else part.buffer.image
    if format and format.normalized:
        clamp(result, format)
    if computed:
        keep_representable(result, stored, wraps=not expectation.view, overflows=pattern == "special")
    if result.equal_nan and is_float(stored):
        excuse_undefined(result, sides if computed else None, nans_given=pattern == "special")

    rtol, atol = _given_tolerance(expectation, stored, override)
    budget = None
    if computed and rtol is None and atol is None:
        budget = _measure(evidence, expectation, sides, result, stored)
    else:
        _settle(expectation, result, stored, rtol, atol, _other_draws(evidence, part))
        if evidence.uses and rtol is None and atol is None:
            result.atol = result.atol + _for_images(evidence, expectation, sides, result)

    statistics = result.gather(actual)
    if statistics.wrong and not result.measured and _beyond_the_given_tolerance(evidence, result, stored):
        # An absolute tolerance was chosen for results of the declared cases' size.
        scaled = result.atol * max(1.0, statistics.max_expected)
        if computed:
            _measure(evidence, expectation, sides, result, stored)
        result.atol = np.maximum(result.atol, scaled) if computed else scaled
        statistics = result.gather(actual)
    fixed = not result.measured and isinstance(result.rtol, float) and isinstance(result.atol, float)
    # A view's result is float64, but the units that matter are those of the stored type.
    ulps = unit_roundoff(actual.dtype) / unit_roundoff(stored) if is_float(stored) else 1.0
    tensor = Tensor(
        part.name,
        statistics.wrong,
        statistics.total,
        statistics.max_abs,
        statistics.max_rel,
        statistics.max_abs * np.iinfo(format.dtype).max
        if format and format.normalized
        else statistics.max_ulp * ulps,
        statistics.budget if budget is None or statistics.wrong else budget,
        str(stored),
        actual.shape,
        rtol=float(result.rtol) if fixed else None,
        atol=float(result.atol) if fixed else None,
        non_finite=statistics.non_finite,
        unjudged=result.unjudged,
        image=str(format or ""),
    )
    return result, tensor, statistics


def _beyond_the_given_tolerance(evidence: Evidence, result: Score, stored: DType) -> bool:
    """Whether this is a probe whose values the workload's tolerance was not chosen for. Exact stays exact."""
    case = evidence.recording.case
    inexact = is_float(stored) and bool(np.any(result.rtol) or np.any(result.atol))
    return inexact and bool(case.probe) and not case.layout


def _given_tolerance(
    expectation: Expectation, stored: DType, override: Override
) -> tuple[Tolerance | None, Tolerance | None]:
    """Return the rtol and atol that the user asked for on a tensor of this type."""
    if is_float(stored) and override != (None, None):
        return override
    if not is_float(stored) and expectation.target.dtype.names and not expectation.view:
        return None, None  # A struct's tolerance is meant for its floats.
    return expectation.rtol, expectation.atol


def _stored_type(part: Part, actual: Array) -> DType:
    """The type whose precision counts. Through a view, it is the buffer's if that is a float too."""
    if not is_float(actual.dtype):
        return actual.dtype
    return part.dtype if is_float(part.dtype) else np.dtype(np.float32)


def _for_images(evidence: Evidence, expectation: Expectation, sides: Sides, result: Score) -> Array:
    return ImageAllowance(evidence, expectation, sides, result.part, result.expected, result.judged).measure()


def _other_draws(evidence: Evidence, part: Part) -> Array:
    return evidence.other_draws.get(part.name, np.empty(0))


def _settle(
    expectation: Expectation,
    result: Score,
    stored: DType,
    rtol: Tolerance | None,
    atol: Tolerance | None,
    others: Array,
) -> None:
    try:
        tolerances = pair_tolerance(
            stored,
            rtol=rtol,
            atol=atol,
            accumulations=expectation.accumulations,
            compute=expectation.compute,
            max_expected=lambda: float(others.max(initial=result.gather(result.expected).max_expected)),
        )
        result.rtol, result.atol = (
            each if isinstance(each, float) else np.broadcast_to(each, result.actual.shape)
            for each in tolerances
        )
    except InputError as error:
        raise WorkloadError(str(error), expectation.place) from None
    except ValueError:
        message = f"rtol and atol must broadcast to the shape of '{result.part.name}', {result.actual.shape}"
        raise WorkloadError(message, expectation.place) from None


def _measure(
    evidence: Evidence, expectation: Expectation, sides: Sides, result: Score, stored: DType
) -> float | None:
    """Set the measured tolerance, and return the share of it that a float tensor used."""
    result.measured = True
    arithmetic = Arithmetic(
        stored,
        Arithmetic.precision_of(stored, expectation.compute),
        expectation.accumulations or 1,
        evidence.calls,
        evidence.api,
        whole_inputs=_whole_inputs(evidence),
        relative=evidence.recording.case.pattern == "deep",
        storage=_storage_type(expectation, stored),
    )
    actual, expected = result.actual, result.expected.astype(np.float64, copy=False)
    if not is_float(stored):
        if result.gather(actual).wrong:
            errors = np.where(True if result.judged is None else result.judged, np.abs(actual - expected), 0)
            result.atol = integer_limit(arithmetic, sides.sensitivity, result.part, errors)
            if evidence.uses:
                result.atol = np.maximum(result.atol, _for_images(evidence, expectation, sides, result))
        return None

    for_images = _for_images(evidence, expectation, sides, result) if evidence.uses else None
    if for_images is not None:  # Only the rest of each error is the arithmetic's.
        actual = actual - np.nan_to_num(np.clip(actual - expected, -for_images, for_images))

    tensor = FloatTensor(
        arithmetic,
        sides.sensitivity,
        result.part,
        actual,
        expected,
        result.judged,
        _other_draws(evidence, result.part),
    )
    measured = tensor.measure()
    result.atol, result.bias, result.notes = measured.limit, measured.bias, measured.notes
    if for_images is not None:
        result.atol = result.atol + for_images
    result.usual = measured.usual
    if not tensor.all_finite:
        actual = actual.astype(np.float64)
        # So near the largest number, an infinity is a rounding like any other.
        brink = np.isfinite(expected) & (np.abs(expected) + result.atol > float(float_info(stored).max))
        # Where the limit takes in every number, either infinity is, and the NaN that two of them make.
        anything = np.isfinite(expected) & (result.atol > float(float_info(stored).max))
        leave_out(result, brink & (actual == expected * np.inf) | anything & ~np.isfinite(actual))
        if result.equal_nan and (missed := np.isinf(expected) & (actual != expected)).any():
            leave_out(result, unsettled(arithmetic, sides.sensitivity, result.part, missed))
    return measured.budget


def _storage_type(expectation: Expectation, stored: DType) -> DType | None:
    """Given inputs of a narrow type, torch would keep every intermediate tensor in it."""
    reference, dtype = expectation.reference, stored if expectation.compute is None else expectation.compute
    if not (isinstance(reference, Callback) and isinstance(reference.function, TorchReference)):
        return None
    taken = (each.dtype for each in reference.takes if str(each.dtype) == str(dtype))
    return next(taken, None) if str(dtype) in ("float16", "bfloat16") else None


def _whole_inputs(evidence: Evidence) -> bool:
    """Whether the `integers` pattern really gave whole floats; bounds on a draw can rule them out."""
    recording = evidence.recording
    if recording.case.pattern != "integers":
        return False
    fields = float_fields(
        [each.decoded(each.initial) for each in recording.on_device if each.initial is not None]
    )
    return not fields or any((each == np.rint(each)).all() for each in fields)
