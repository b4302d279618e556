"""Every planned case gets a result, even one that no device had a source for."""

from collections.abc import Iterable

from gpuwatch.engine.planning.plan import Plan
from gpuwatch.model.results import NO_DEVICE, CaseResult
from gpuwatch.worker.results import blank_result
from gpuwatch.workloads.spec import CaseSpec


def unplaced(plan: Plan, results: Iterable[CaseResult]) -> list[tuple[CaseResult, bool]]:
    """Return a skip for each case that has no result, and whether the plan still counts it."""
    placed = {result.id for result in results}
    cases = {job.case.id: job.case for job in plan.jobs if job.case.id not in placed}
    # A probe that does not apply has no result, unless it is one that failed before.
    owed = {name for _, name in plan.unskippable}
    cases = {name: case for name, case in cases.items() if not case.probe or name in owed}
    deviceless = {job.case.id: job.case for job in plan.jobs if job.device == NO_DEVICE}
    return [
        (blank_result(case, None, _reason(plan, case)), case.id in deviceless)
        for case in (cases | deviceless).values()
    ]


def _reason(plan: Plan, case: CaseSpec) -> str:
    apis = case.workload.apis or ()
    if case.probe and any(device.api in (apis or [device.api]) for device in plan.devices):
        return "the probe no longer applies to the workload"
    if not apis or any(device.api in apis for device in plan.devices):
        return "no selected device has a source for it" if plan.devices else "there is no device"
    kind = "GPU" if plan.options.require_gpu else "device"
    state = "was selected" if plan.options.devices else "was found (see `gpuwatch devices`)"
    return f"it needs a {kind} on {' or '.join(apis)}, and none {state}"
