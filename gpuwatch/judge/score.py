"""A tensor beside its reference, with the error that each element is allowed."""

from dataclasses import dataclass, field

import numpy as np

from gpuwatch.comparison.statistics import Statistics, gather
from gpuwatch.comparison.tolerances import Tolerance
from gpuwatch.dtypes import Array
from gpuwatch.judge.tolerance.arithmetic import IMPRECISE
from gpuwatch.model.findings import Finding
from gpuwatch.workloads.buffers import Part

_FIRST_LOOK = 64


@dataclass(slots=True)
class Score:
    """A tensor's comparison. An element may be off by atol + rtol·|expected|."""

    part: Part
    actual: Array
    expected: Array
    judged: Array | None  # None for every element.
    rtol: Tolerance = 0.0
    atol: Tolerance = 0.0
    equal_nan: bool = False
    measured: bool = False
    bias: str = ""  # Finishes "'y' is …", where each element is within its limit but the whole is not.
    notes: list[Finding] = field(default_factory=list)  # What the measured limit had to allow for.
    usual: float = IMPRECISE  # The budget up to which a pass is not remarkable.
    unjudged: int = 0
    wrapped: int = 0  # Integer references that were compared modulo the output's range.

    def gather(self, actual: Array) -> Statistics:
        sides = [self.select(side) for side in (actual, self.expected, self.rtol, self.atol)]
        return gather(*sides, equal_nan=self.equal_nan)

    def select(self, values: Tolerance) -> Array:
        if self.judged is None or isinstance(values, float):
            return values  # type: ignore[return-value]
        return np.asarray(np.broadcast_to(values, self.judged.shape)[self.judged])

    def accepts(self, values: Array, scale: float = 1.0) -> bool:
        """Whether `values * scale` would have passed. Most fail within their first few elements."""
        if self.judged is None and values.size > _FIRST_LOOK:
            given, expected, rtol, atol = (
                side if isinstance(side, float) else side.flat[:_FIRST_LOOK].astype(np.float64)
                for side in (values, self.expected, self.rtol, self.atol)
            )
            if np.any(np.abs(given * scale - expected) > atol + rtol * np.abs(expected)):
                return False
        return not self.gather(values if scale == 1 else values * scale).wrong
