"""Finding the smallest shape at which a case still fails in the same way."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpuwatch.devices.errors import DeviceError
from gpuwatch.engine.options import RunOptions
from gpuwatch.engine.planning.plan import Plan
from gpuwatch.engine.repeat_command import repeat_command
from gpuwatch.engine.workers.pool import WorkerPool
from gpuwatch.engine.workers.process import WorkerLost
from gpuwatch.model.devices import DeviceInfo
from gpuwatch.model.results import CaseResult, Shrunk
from gpuwatch.session.failures import FailureGroup
from gpuwatch.worker.protocol import Begin, Outcome, TryCase
from gpuwatch.workloads.spec import CaseSpec, Shape
from gpuwatch.workloads.sweep.shapes import edge_sizes

_FIRST_FEW = 8
_REPLAYS = 2


def shrunk_examples(
    plan: Plan,
    groups: list[FailureGroup],
    device: DeviceInfo,
    search: Callable[[CaseSpec, CaseResult], Shrunk | None],
) -> Iterator[CaseResult]:
    """Shrink from each workload's smallest failure, and add the answer to the case that explains it."""
    workloads = {(job.case.workload.source, job.case.workload.name): job.case.workload for job in plan.jobs}
    for group in (group for group in groups if not (group.example.shrunk or group.example.sanitize)):
        example = group.example
        start = min(
            (case for case in group.cases if case.status == "fail" and not case.sanitize),
            key=lambda case: (case.volume, case is not example),
            default=None,
        )
        if start and start.device == device.id and (spec := workloads.get((start.source, start.workload))):
            shrunk = search(CaseSpec.of(spec, start), start)
            if shrunk is None and start.volume < example.volume:
                shrunk = Shrunk(start.size, start.repeat, smallest=False, dims=start.dims)
            if shrunk:
                yield replace(example, shrunk=shrunk)


def shrink(
    pool: WorkerPool,
    begin: Begin,
    device: DeviceInfo,
    case: CaseSpec,
    result: CaseResult,
    options: RunOptions,
) -> Shrunk | None:
    """Search for `options.shrink` seconds. Return None for an error, or if the size is not free to change."""
    if result.status != "fail" or result.soak or case.sanitize or (case.workload.circuit and options.circuit):
        return None
    if all(
        each.edges is not None and not _smaller_sizes(case, name) for name, each in case.dimensions.items()
    ):
        return None
    deadline = time.monotonic() + options.shrink
    kinds = {finding.kind for finding in result.findings}

    def findings(tried: CaseSpec) -> set[str] | None:
        """Return what makes this case fail, or None if it gave no verdict."""
        nonlocal deadline
        try:
            outcome: Outcome = pool.on_device(device, begin).ask(TryCase(tried))
        except (WorkerLost, DeviceError):
            outcome = Outcome(None, device_lost=True)
        if outcome.device_lost:
            pool.dismiss(device.id)
            deadline = 0
        if outcome.result is None or outcome.result.status not in ("pass", "fail"):
            return None
        return {finding.kind for finding in outcome.result.findings}

    verdicts: dict[Shape, set[str] | None] = {case.shape: kinds}

    def fails(start: CaseSpec, name: str, size: int) -> bool:
        tried = start.resized(name, size)
        if tried.shape not in verdicts and time.monotonic() < deadline:
            verdicts[tried.shape] = findings(tried)
        return not kinds.isdisjoint(verdicts.get(tried.shape) or ())

    least, before = case, None
    while least != before:  # A smaller dimension may let an earlier one shrink further.
        before = least
        for name, dimension in case.dimensions.items():
            sizes = _smaller_sizes(least, name)
            edges = [size for size in edge_sizes(dimension) if size in sizes]
            position = _search(sizes, edges, partial(fails, least, name), deadline)
            least = least.resized(name, sizes[position]) if position < len(sizes) else least
    smallest = all(
        verdicts.get(least.resized(name, size).shape) == set()
        for name in case.dimensions
        for size in _smaller_sizes(least, name)
    )
    # A large case that could not be shrunk is too slow to repeat once the time is up.
    replays = _REPLAYS if deadline and (least != case or time.monotonic() < deadline) else 0
    intermittent = any(kinds.isdisjoint(findings(least) or ()) for _ in range(replays))
    return Shrunk(least.size, repeat_command(least, device.id, options), smallest, intermittent, least.dims)


def _smaller_sizes(case: CaseSpec, name: str) -> Sequence[int]:
    dimension, extent = case.dimensions[name], case.extent(name)
    if dimension.edges is not None:  # The author chose the sizes, so no other is known to be valid.
        return sorted(size for size in {*dimension.sizes, *dimension.edges} if size < extent)
    return range(dimension.fitted(1), extent, dimension.multiple_of)


def _search(sizes: Sequence[int], edges: list[int], fails: Callable[[int], bool], deadline: float) -> int:
    """Return the position of the smallest failing size found, or `len(sizes)`.

    Failure need not be monotonic in size, so bisection only gives a bound, and a scan from below follows.
    """
    likely = sorted({*range(min(_FIRST_FEW, len(sizes))), *map(sizes.index, edges)})
    high = next((position for position in likely if fails(sizes[position])), len(sizes))
    low = max((position for position in likely if position < high), default=-1)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fails(sizes[middle]) else (middle, high)
    for position in range(high):
        if time.monotonic() > deadline:
            break
        if fails(sizes[position]):
            return position
    return high
