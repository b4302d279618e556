"""One workload on several devices, compared in error and in time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any

from gpuwatch.model.results import CaseResult
from gpuwatch.report.measures import share_text
from gpuwatch.report.names import remark_kinds
from gpuwatch.report.series import budget, kernel_time
from gpuwatch.report.totals import Tally
from gpuwatch.session.pairing import DeviceKey

Shape = tuple[int, ...]  # The dimensions, or the size alone.
# Each case is timed once, and one sample may be cold or wait for a core.
_LEAST_SAMPLES = 3


@dataclass(slots=True, frozen=True)
class Figures:
    """Of some cases on one device."""

    tally: Tally
    budget: float | None  # The largest; infinite where a result is not finite.
    exact: bool
    seconds: float | None  # The median kernel time.
    speedup: float | None  # The reference's median time over that, if there are samples enough.

    @property
    def share(self) -> str:
        return share_text(self.budget, exact=self.exact)


@dataclass(slots=True, frozen=True)
class SideBySide:
    overall: dict[DeviceKey, Figures]
    by_shape: dict[Shape, dict[DeviceKey, Figures]]  # Smallest first.
    timed_at: Shape | None  # The largest at which the most devices have samples enough.
    relative: dict[DeviceKey, float]  # Kernel time over the fastest device's, across all that they share.


def shape_of(case: CaseResult) -> Shape:
    return tuple(case.dims.values()) or (case.size,)


def shape_label(shape: Shape) -> str:
    return "×".join(map(str, shape)) if shape[1:] else f"{shape[0]:,}"


def _reference_seconds(cases: Iterable[CaseResult]) -> float | None:
    """One figure for every device, since the reference is the same."""
    times = [case.timings.reference for case in cases if case.timings and case.timings.speedup]
    return median(times) if len(times) >= _LEAST_SAMPLES else None


def _at_one_shape(by_device: dict[DeviceKey, list[CaseResult]]) -> dict[DeviceKey, Figures]:
    reference = _reference_seconds(case for own in by_device.values() for case in own)
    return {key: _figures(own, reference) for key, own in by_device.items()}


def _figures(cases: Iterable[CaseResult], reference: float | None = None) -> Figures:
    tally = Tally()
    for case in cases:
        tally.add(case.state, remark_kinds(case))
    budgets = [math.inf if math.isnan(each) else each for each in map(budget, cases) if each is not None]
    times = [time for time in map(kernel_time, cases) if time]
    enough = len(times) >= _LEAST_SAMPLES and not tally.failed
    return Figures(
        tally,
        max(budgets, default=None),
        not any(tensor.max_abs for case in cases for tensor in case.tensors),
        median(times) if times else None,
        reference / median(times) if reference and enough else None,
    )


def side_by_side(cases: Iterable[CaseResult], paced: Callable[[Any], Iterable[Any]] = list) -> SideBySide:
    """`paced` wraps what the long loops go over, for a caller that must let other work in."""
    by_device: defaultdict[DeviceKey, list[CaseResult]] = defaultdict(list)
    by_shape: defaultdict[Shape, defaultdict[DeviceKey, list[CaseResult]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for case in paced(cases):
        by_device[case.host, case.device].append(case)
        by_shape[shape_of(case)][case.host, case.device].append(case)
    shapes = sorted(by_shape, key=lambda shape: (math.prod(shape), shape))

    def merit(shape: Shape) -> tuple[int, int]:
        counts = [sum(bool(kernel_time(case)) for case in own) for own in by_shape[shape].values()]
        return sum(count >= _LEAST_SAMPLES for count in counts), sum(map(bool, counts))

    return SideBySide(
        {key: _figures(paced(own)) for key, own in by_device.items()},
        {shape: _at_one_shape(by_shape[shape]) for shape in paced(shapes)},
        max(paced(reversed(shapes)), key=merit, default=None),
        _relative_times({key: paced(own) for key, own in by_device.items()}),
    )


def _relative_times(by_device: Mapping[DeviceKey, Iterable[CaseResult]]) -> dict[DeviceKey, float]:
    """Only cases that passed everywhere count, as a wrong kernel's time says nothing."""
    times = {
        key: {case.id: time for case in own if case.status == "pass" and (time := kernel_time(case))}
        for key, own in by_device.items()
    }
    times = {key: own for key, own in times.items() if len(own) >= _LEAST_SAMPLES}
    shared = set.intersection(*map(set, times.values())) if len(times) > 1 else set()
    if len(shared) < _LEAST_SAMPLES:
        return {}
    typical = {name: geometric_mean(own[name] for own in times.values()) for name in shared}
    ratios = {key: median(own[name] / typical[name] for name in shared) for key, own in times.items()}
    return {key: ratio / min(ratios.values()) for key, ratio in ratios.items()}
