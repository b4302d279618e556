"""From the evidence of two runs to a verdict."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gpuwatch.dtypes import Array, is_float
from gpuwatch.judge.calls import allow_for_tf32, judge_calls, name_configurations
from gpuwatch.judge.empty import account_for_empty, has_no_results
from gpuwatch.judge.evidence import Evidence
from gpuwatch.judge.expectations import judge_expectation
from gpuwatch.judge.indices import judge_indices
from gpuwatch.judge.invariants import judge_check, take_measure, weigh_checks
from gpuwatch.judge.out_of_bounds import out_of_bounds_writes
from gpuwatch.judge.tensor_limits import Override
from gpuwatch.judge.uninitialized import trace_poison
from gpuwatch.judge.verdict import Verdict, elements, status_of
from gpuwatch.model.findings import Finding
from gpuwatch.workloads.buffers import Part, float_fields
from gpuwatch.workloads.errors import NotRun, Skipped, WorkloadError
from gpuwatch.workloads.recording import Callback, HostWrite, Recording

_STRICT_KINDS = ("imprecise", "varies", "weak", "loop_limit")
_MOST_OF_A_KIND = 6

OnFindings = Callable[[list[Finding]], object]
_Rule = Callable[[], object]


def judge(
    evidence: Evidence,
    override: Override = (None, None),
    strict: bool = False,
    on_findings: OnFindings = lambda findings: None,
) -> Verdict:
    """Apply each rule in turn. `on_findings` hears of what is found before the next can hang or crash."""
    allow_for_tf32(evidence)
    verdict = Verdict(notes=list(evidence.notes))
    with np.errstate(all="ignore"):
        for rule, sees_results in _rules(evidence, verdict, override):
            known = len(verdict.findings)
            _apply(rule, verdict, sees_results)
            if len(verdict.findings) > known:
                on_findings(_abridged(verdict.findings))
    verdict.notes += _unjudged(evidence.recording)
    verdict.notes += _saturated(evidence.recording)
    if verdict.cut_short and verdict.findings:
        verdict.notes.append(Finding("not_checked", f"The rest of the case: {verdict.cut_short}."))
    account_for_empty(evidence.recording, verdict)
    if not verdict.demanding:
        verdict.notes += verdict.unless_demanding
    if strict:
        verdict.findings += [note for note in verdict.notes if note.kind in _STRICT_KINDS]
        verdict.notes = [note for note in verdict.notes if note.kind not in _STRICT_KINDS]
    verdict.findings, verdict.notes = _abridged(verdict.findings), _abridged(verdict.notes)
    name_configurations(evidence, verdict)
    return verdict


def _rules(evidence: Evidence, verdict: Verdict, override: Override) -> Iterator[tuple[_Rule, bool]]:
    """Yield each rule, and whether it hands the kernel's results to the user's Python."""
    recording = evidence.recording
    accounted: dict[Part, Array] = {}
    judge_values = partial(judge_expectation, override=override, shared={})
    yield lambda: verdict.findings.extend(out_of_bounds_writes(evidence)), False
    yield partial(judge_calls, evidence, verdict), False
    yield lambda: accounted.update(trace_poison(evidence, verdict)), False
    for expectation in (each for each in recording.expectations if each.target.buffer.size):
        takes = expectation.reference.takes if isinstance(expectation.reference, Callback) else ()
        sees_results = expectation.view is not None or any(each.role == "snapshot" for each in takes)
        judging = judge_indices if expectation.keys else judge_values
        yield partial(judging, evidence, verdict, expectation, accounted), sees_results
    for name, check in recording.checks:
        if not has_no_results(check):
            yield partial(judge_check, evidence, verdict, name, check), True
    if not recording.expectations and not verdict.findings and not recording.case.is_empty:
        yield partial(weigh_checks, evidence, verdict), False
    for name, measure in recording.measures:
        if not has_no_results(measure):
            yield partial(take_measure, evidence, verdict, name, measure), True
    if not verdict.findings:
        yield lambda: verdict.notes.extend(_nans_let_through(evidence)), False
    while verdict.causes_to_seek:
        yield verdict.causes_to_seek.pop(), True


def _apply(rule: _Rule, verdict: Verdict, sees_results: bool) -> None:
    """Whatever ends a rule early costs that rule alone, and nothing that was found."""
    try:
        rule()
    except WorkloadError as error:
        # Once the kernel is known to be wrong, its garbage is the likelier cause of an exception.
        if sees_results and status_of(verdict) == "fail":
            verdict.notes.append(Finding("not_checked", str(error), location=error.location))
        elif (finding := Finding("workload", str(error), location=error.location)) not in verdict.findings:
            verdict.findings.append(finding)
    except (Skipped, MemoryError) as error:
        ending = error if isinstance(error, Skipped) else NotRun("too little host memory to judge it")
        if not isinstance(verdict.cut_short, NotRun):
            verdict.cut_short = ending.with_traceback(None)
        if not verdict.findings:  # The explanation of a wrong tensor may be what was cut short.
            names = [tensor.name for tensor in verdict.tensors if tensor.wrong]
            verdict.findings += (Finding("mismatch", f"'{name}' is wrong.", name) for name in names)


def _nans_let_through(evidence: Evidence) -> Iterator[Finding]:
    """A check or a view can be blind to NaN, as `~(error > limit)` and `nansum` are."""
    recording = evidence.recording
    indirect = [Part(buffer) for _, check in recording.checks for buffer in check.takes]
    indirect += [each.target for each in recording.expectations if each.view]
    direct = {part for each in recording.expectations if not each.view for part in each.target.tensors()}
    for tensor in dict.fromkeys(tensor for part in indirect for tensor in part.tensors()):
        # The second run's poison is finite, so its NaNs are the kernel's own.
        judged_here = tensor not in direct and tensor.buffer.role != "input" and is_float(tensor.dtype)
        if judged_here and (nans := np.isnan(evidence.values(tensor, 1))).any() and _all_finite(recording):
            message = f"{elements(tensor.name, nans)}: NaN, which the check or view let through."
            yield Finding("weak", message, tensor.name)


def _all_finite(recording: Recording) -> bool:
    given = [buffer.initial for buffer in recording.on_device if buffer.initial is not None]
    given += [step.values for step in recording.steps if isinstance(step, HostWrite)]
    return all(np.isfinite(field).all() for field in float_fields(given))


def _saturated(recording: Recording) -> Iterator[Finding]:
    """The other patterns leave an image's range on purpose."""
    if recording.case.pattern == "normal":
        for image in (each for each in recording.on_device if each.saturated):
            message = (
                f"Most of '{image.name}' was clamped to 1. Values from 0 to 255 for {image.image} "
                "must be divided by 255, or given as its texels."
            )
            yield Finding("weak", message, image.name)


def _unjudged(recording: Recording) -> Iterator[Finding]:
    judged = {Part(part.buffer.origin, each.path) for part in recording.judged() for each in part.tensors()}
    for buffer in recording.on_device:
        if buffer.role in ("output", "inout"):
            for tensor in Part(buffer).tensors():
                if tensor not in judged:
                    yield Finding("not_checked", f"Nothing is expected of '{tensor.name}'.", tensor.name)


def _abridged(findings: list[Finding]) -> list[Finding]:
    totals = Counter(finding.kind for finding in findings)
    seen: Counter[str] = Counter()
    kept = []
    for finding in findings:
        seen[finding.kind] += 1
        more = totals[finding.kind] - _MOST_OF_A_KIND
        if seen[finding.kind] == _MOST_OF_A_KIND and more > 0:
            kept.append(replace(finding, message=f"{finding.message} And {more:,} more of this kind."))
        elif seen[finding.kind] <= _MOST_OF_A_KIND:
            kept.append(finding)
    return kept
