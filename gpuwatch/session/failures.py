"""A session's failures by workload, with what the failing cases have in common.

A plan is not a full grid: it runs edge sizes in one pattern, and the other patterns at one size. So a clue
rests only on controls, which are passing cases that differ from a failed case in that one coordinate.
"""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import gcd

from gpuwatch.comparison.wording import telling
from gpuwatch.model.results import NO_DEVICE, CaseResult

_MOST_NAMED = 3
_TINY = 4
_WIDTHS = tuple(1 << power for power in range(1, 11))
# The coordinates of a case, in order; its dimensions and its params follow.
_DEVICE, _SIZE, _PATTERN, _SEED, _LAYOUT, _FIRST_DIMENSION = range(6)
_RELATIONS = {"≠": operator.ne, ">": operator.gt, "<": operator.lt}

_Point = tuple[str, ...]


@dataclass(slots=True, frozen=True)
class FailureGroup:
    source: str
    workload: str
    cases: tuple[CaseResult, ...]  # Those that failed or erred.
    judged: int  # The workload's cases that were not skipped.
    kinds: Counter[str]  # How many cases show each kind of finding.
    example: CaseResult
    clues: tuple[str, ...]


@dataclass(slots=True, frozen=True)
class _Contrast:
    """The values that one coordinate takes."""

    failing: list[str]
    controls: list[str]
    controlled: list[_Point]  # The failed cases that have a control at a value which never fails.

    @property
    def clean(self) -> list[str]:
        failing = set(self.failing)
        return [value for value in self.controls if value not in failing]


def group_failures(results: Iterable[CaseResult]) -> list[FailureGroup]:
    """Return one group for each workload that has a failed case, in the order of the results."""
    judged: defaultdict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for case in results:
        if case.status != "skip":
            judged[case.source, case.workload].append(case)
    groups = []
    for (source, workload), cases in judged.items():
        if failed := tuple(case for case in cases if case.failed):
            kinds = Counter(kind for case in failed for kind in _distinct(f.kind for f in case.findings))
            example = clearest(failed)
            groups.append(FailureGroup(source, workload, failed, len(cases), kinds, example, _clues(cases)))
    return groups


def clearest(failed: Iterable[CaseResult]) -> CaseResult:
    """A defect that a sanitizer names comes before a wrong result, which it most likely explains."""
    cases = list(failed)
    named = [case for case in cases if case.sanitize and case.status == "fail"]
    if named:
        return max(named, key=lambda case: (len(case.findings), -case.size))
    # Where ordinary inputs come out wrong throughout, another pattern's right elements only hide the fault.
    throughout = any(
        case.pattern == "normal" and tensor.wrong > 0.9 * tensor.total > _TINY
        for case in cases
        for tensor in case.tensors
    )
    return min(cases, key=lambda case: _obscurity(case, places=case.pattern == "normal" or not throughout))


def _obscurity(case: CaseResult, places: bool) -> tuple[bool, bool, int, int]:
    """The case that tells most has the fullest diagnosis, resting on the most elements."""
    least = min(case.dims.values(), default=case.size)
    sentences = (
        max((telling(tensor.diagnosis, places) for tensor in case.tensors), default=0)
        if least > _TINY
        else -1
    )
    return case.shrunk is None, case.status != "fail", -sentences, -case.size


def _clues(cases: Sequence[CaseResult]) -> tuple[str, ...]:
    cases = [case for case in cases if case.device != NO_DEVICE and not (case.fragile or case.sanitize)]
    # Cases that have a size alone are no controls for those that have dimensions, which tell more.
    dimensions = next((list(case.dims) for case in cases if case.failed and case.dims), [])
    cases = [case for case in cases if list(case.dims) == dimensions]
    names = sorted({name for case in cases for name in case.params})
    several_hosts = len({case.host for case in cases}) > 1
    failed: list[_Point] = []
    passed: list[_Point] = []
    for case in cases:
        device = f"{case.device} of {case.host}" if several_hosts else case.device
        size, layout = "" if dimensions else str(case.size), f"`{case.layout or 'contiguous'}`"
        params = (f"{name}={case.params.get(name)!r}" for name in names)
        point = (
            device,
            size,
            f"`{case.pattern}`",
            str(case.seed),
            layout,
            *map(str, case.dims.values()),
            *params,
        )
        (failed if case.failed else passed).append(point)
    if not failed or not passed:
        return ()
    return tuple(_sentences(failed, passed, dict(enumerate(dimensions, _FIRST_DIMENSION)) or {_SIZE: "size"}))


def _sentences(failed: list[_Point], passed: list[_Point], extents: dict[int, str]) -> Iterator[str]:
    relation = _relation(failed, passed, extents)
    yield from [f"Fails only when {relation}."] if relation else []
    for axis in range(len(failed[0])):
        contrast = _contrast(failed, passed, axis)
        if not contrast.clean or (relation and axis in extents):
            continue
        if axis in extents:
            sizes = set(map(int, contrast.failing)), set(map(int, contrast.controls))
            yield from _size_clue(*sizes, extents[axis])
        elif axis == _SEED:
            # Edge sizes and most patterns run with the first seed alone, so each failure needs its control.
            if len(contrast.controlled) == len(failed) and len(contrast.failing) == 1:
                yield f"Fails only with seed {contrast.failing[0]}."
        elif axis == _LAYOUT and "`contiguous`" in contrast.clean and len(contrast.controlled) == len(failed):
            yield _layout_clue(contrast.failing)
        else:
            yield from _choice_clue(contrast, failed, axis, list(extents))


def _relation(failed: list[_Point], passed: list[_Point], extents: dict[int, str]) -> str:
    """Find two dimensions whose order decides the verdict, as when a kernel takes one for the other."""

    def rest(point: _Point) -> _Point:
        return tuple(value for axis, value in enumerate(point) if axis not in extents)

    affected = set(map(rest, failed))
    for first, second in combinations(extents, 2):
        failing = {(int(point[first]), int(point[second])) for point in failed}
        # A dimension of 1 makes many a wrong index right.
        passing = {
            (int(point[first]), int(point[second]))
            for point in passed
            if rest(point) in affected and all(int(point[axis]) > 1 for axis in extents)
        }
        # Unless each of the two has decided a failure, a bound on the other would say the same.
        varied = min(len(set(sizes)) for sizes in zip(*failing, strict=True)) > _MOST_NAMED
        for sign, holds in _RELATIONS.items() if varied and passing else ():
            if all(holds(*pair) for pair in failing) and not any(holds(*pair) for pair in passing):
                return f"{extents[first]} {sign} {extents[second]}"
    return ""


def _contrast(failed: list[_Point], passed: list[_Point], axis: int) -> _Contrast:
    def others(point: _Point) -> _Point:
        return point[:axis] + point[axis + 1 :]

    failing = dict.fromkeys(point[axis] for point in failed)
    affected = set(map(others, failed))
    controls = [point for point in passed if others(point) in affected]
    cleared = {others(point) for point in controls if point[axis] not in failing}
    controlled = [point for point in failed if others(point) in cleared]
    return _Contrast(list(failing), _distinct(point[axis] for point in controls), controlled)


def _choice_clue(contrast: _Contrast, failed: list[_Point], axis: int, shape: list[int]) -> Iterator[str]:
    def tested(points: list[_Point]) -> set[_Point]:
        # A failure at a size where no other pattern ran says nothing about patterns.
        return {(point[axis], *(point[each] for each in shape if axis == _PATTERN)) for point in points}

    phrase = {_DEVICE: "on {}", _PATTERN: "on {} inputs", _LAYOUT: "in the {} layout"}.get(axis, "with {}")
    if len(contrast.failing) <= _MOST_NAMED and tested(contrast.controlled) == tested(failed):
        yield f"Fails only {phrase.format(_listed(contrast.failing))}."
    elif len(contrast.clean) <= _MOST_NAMED:
        yield f"Passes {phrase.format(_listed(contrast.clean))} where the same case otherwise fails."


def _layout_clue(failing: list[str]) -> str:
    """Name the simplest: a fault in `offset` shows in `offset+padded` and in `offset:x` as well."""
    parts = {name: set(re.findall(r":?\w+", name)) for name in failing}
    simplest = [name for name in failing if not any(other < parts[name] for other in parts.values())]
    layouts = f"the {_listed(simplest)} layout{'s' if len(simplest) > 1 else ''}"
    variants = f" and {'their' if len(simplest) > 1 else 'its'} variants" if simplest != failing else ""
    return f"Fails only in {layouts}{variants}."


def _size_clue(failing: set[int], passing: set[int], name: str) -> Iterator[str]:
    if failing & passing:
        return
    bound = _bound(failing, passing, name)
    remainder = _remainder(failing, passing, name, allow_exceptions=not bound)
    if bound and remainder:
        yield f"Fails only {remainder}, or only {bound}: the sizes tried cannot tell which."
    elif bound or remainder:
        yield f"Fails only {bound or remainder}."
    elif len(failing) == 1:
        where = f"at {name}{'' if name == 'size' else ' ='} {min(failing):,}"
        yield (
            f"Fails only {where}." if len(passing) > 1 else f"Fails {where}, and passes at {min(passing):,}."
        )


def _bound(failing: set[int], passing: set[int], name: str) -> str:
    where = "at sizes" if name == "size" else f"with {name}"
    # So few elements pass or fail by the luck of their values.
    if min(failing) > max(passing) > _TINY:
        return f"{where} above {max(passing):,}"
    if _TINY < max(failing) < min(passing) and len(failing) > 1:
        return f"{where} below {min(passing):,}"
    return ""


def _remainder(failing: set[int], passing: set[int], name: str, *, allow_exceptions: bool) -> str:
    if len(failing) < 2:
        return ""
    # A faulty tail can come out right by chance, as a sum of one element does.
    exceptions = len(failing) // 4 if allow_exceptions else 0
    for width in _WIDTHS:
        multiples = [size for size in passing if size % width == 0]
        if multiples and len(passing) - len(multiples) <= exceptions and all(n % width for n in failing):
            widest = gcd(_WIDTHS[-1], *multiples)
            doubt = f" (or any width up to {widest})" if widest > width else ""
            return f"when {name} % {width} ≠ 0{doubt}"
    width = gcd(_WIDTHS[-1], *failing)
    if width > 1 and len(passing) > 1 and all(size % width for size in passing):
        return f"when {name} % {width} = 0"
    return ""


def _distinct(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


def _listed(values: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(values[:-1]), values[-1])))
