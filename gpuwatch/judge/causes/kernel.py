"""What the kernel's own code says of a failure: the types that it rounds to, subgroups and remainders."""

import numpy as np

from gpuwatch.comparison.tolerances import unit_roundoff
from gpuwatch.dtypes import Array, is_float
from gpuwatch.judge.causes.failure import Failure
from gpuwatch.reflect.problems import FLOORED_REMAINDER

_FEWEST_FOR_A_PRECISION = 16
# Spelled out, since asking about bfloat16 would import its library in the middle of a watch.
_ROUNDOFFS = {"float32": 2.0**-24, "float16": 2.0**-11, "tf32": 2.0**-10, "bfloat16": 2.0**-8}
_LARGEST_HALF = 65504.0
_MOST_OVERFLOWS_A_FAILURE = 4


def coarser_type(failure: Failure, stored: str) -> str | None:
    """Name a type whose rounding would scatter errors like these, if the kernel has that type in it.

    Following the advice widens the limit, which hides any other fault of that size.
    """
    wrong = failure.wrong & failure.finite
    if wrong.sum() < max(_FEWEST_FOR_A_PRECISION, failure.finite.sum() / 2):
        return None
    relative = failure.error[wrong] / np.abs(failure.expected[wrong])
    typical = float(np.median(np.abs(relative)))
    truncates = failure.evidence.narrow_types.get("tf32")  # Its errors all lean towards zero.
    if truncates and failure.expectation.compute != "tf32" and typical < 4 * _ROUNDOFFS["tf32"]:
        return f"The errors are the size of TF32's, and {truncates}. If that is meant, pass compute='tf32'."
    # Rounding errs both ways, and by amounts that vary; a wrong factor or offset does neither.
    if not 0.25 < (relative > 0).mean() < 0.75 or np.quantile(np.abs(relative), 0.1) >= typical / 2:
        return None
    compute = failure.expectation.compute
    declared = unit_roundoff(stored if compute is None else compute)
    for name, roundoff in _ROUNDOFFS.items():
        if max(unit_roundoff(stored), declared) < roundoff / 8 < typical < roundoff and (
            sign := _sign_of(failure, name)
        ):
            return (
                f"The errors are the size of {name} rounding, and {sign}. "
                f"If it is meant to compute in {name}, pass compute='{name}'."
            )
    return None


def half_overflow(failure: Failure) -> str | None:
    """An infinity that is divided by, or absorbed, leaves zeros."""
    lost = failure.actual[failure.wrong]
    if (np.isfinite(lost) & (lost != 0)).any() or not (sign := _sign_of(failure, "float16")):
        return None
    for part, stored in failure.inputs.items():
        values = stored.astype(np.float64)
        if not is_float(stored.dtype) or not np.isfinite(values).all():
            continue
        largest, terms = float(np.abs(values).max(initial=0.0)), failure.expectation.accumulations
        sums = np.abs(values.sum(values.shape.index(terms))) if terms in values.shape else np.zeros(1)
        if largest > _LARGEST_HALF:
            what = f"'{part.name}' reaches {largest:.3g}"
        elif np.isinf(lost).all() and _accounts_for(sums > _LARGEST_HALF, failure):
            what = f"Sums of '{part.name}' reach {sums.max():.3g}"
        elif _accounts_for(values**2 > _LARGEST_HALF, failure):
            what = f"Squares of '{part.name}' reach {largest**2:.3g}"
        else:
            continue
        return f"{what}, which float16 cannot hold, and {sign}."
    return None


def _accounts_for(overflows: Array, failure: Failure) -> bool:
    """If these were held in float16, at least about as large a share of the results would be wrong."""
    return bool(overflows.any() and overflows.mean() < _MOST_OVERFLOWS_A_FAILURE * failure.wrong.mean())


def subgroup_width(failure: Failure) -> str | None:
    for kernel, traits in zip(failure.evidence.kernels, failure.traits, strict=True):
        if traits.subgroups and kernel.subgroup_width:
            blind = "" if traits.asks_subgroup_width else " without asking their width"
            name, width = kernel.source.path.name, kernel.subgroup_width
            return f"{name} uses subgroups{blind}; on this device they are {width} wide."
    return None


def miscompiled_remainder(failure: Failure) -> str | None:
    for kernel, traits in zip(failure.evidence.kernels, failure.traits, strict=True):
        if traits.miscompiled_remainder:
            return f"In {kernel.source.path.name}, {FLOORED_REMAINDER}."
    return None


def _sign_of(failure: Failure, type_name: str) -> str | None:
    for kernel, traits in zip(failure.evidence.kernels, failure.traits, strict=True):
        if sign := traits.narrow_types.get(type_name):
            return f"{kernel.source.path.name} has {sign}"
    return failure.evidence.narrow_types.get(type_name)
