"""Judging one `case.expect` in both runs, and saying what a pass is worth."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from gpuwatch.comparison.statistics import Statistics
from gpuwatch.comparison.weakness import weakness
from gpuwatch.dtypes import Array, is_float
from gpuwatch.judge.evidence import Evidence
from gpuwatch.judge.mismatches import Failing
from gpuwatch.judge.references import Shared, Sides, varying_inputs
from gpuwatch.judge.score import Score
from gpuwatch.judge.tensor_limits import NON_FINITE_PATTERNS, Override, score
from gpuwatch.judge.verdict import Verdict
from gpuwatch.model.findings import Finding
from gpuwatch.model.results import Tensor
from gpuwatch.text import count_of
from gpuwatch.workloads.buffers import Part
from gpuwatch.workloads.recording import Expectation

_FINITE_MATH = {"vulkan": "Vulkan", "webgpu": "WebGPU"}


def judge_expectation(
    evidence: Evidence,
    verdict: Verdict,
    expectation: Expectation,
    accounted: Mapping[Part, Array],
    override: Override,
    shared: Shared | None = None,
) -> None:
    """`accounted` holds the elements that a finding about poison already explains."""
    sides = [Sides(evidence, expectation, 0, None, shared)]
    if not any(values.size for values in sides[0].actual.values()):  # A view of an empty case.
        return
    if not evidence.repeats(expectation.target.buffer) or varying_inputs(evidence, expectation):
        sides.append(Sides(evidence, expectation, 1, sides[0], shared))
    verdict.reference_seconds += sides[0].seconds
    passed: list[tuple[Score, Statistics]] = []
    failed = False
    for part in sides[0].actual:
        runs = [(side, *score(evidence, expectation, side, part, override)) for side in sides]
        # Of two failing runs the first is kept on a tie, since its poison does not swamp the maxima.
        side, result, tensor, statistics = max(
            runs, key=lambda run: (run[2].wrong, bool(run[1].bias), 0 if run[2].wrong else run[2].budget)
        )
        verdict.tensors.append(tensor)
        verdict.judged += tensor.total
        if part.buffer.role != "snapshot":
            verdict.scores.append(result)
        if tensor.wrong:
            failed, known = True, len(verdict.findings)
            Failing(evidence, expectation, side, result, tensor, [run[1] for run in runs]).report(
                verdict, accounted
            )
            verdict.findings[known:] = [_qualified(each, evidence) for each in verdict.findings[known:]]
        elif result.bias:
            failed = True
            verdict.findings.append(Finding("mismatch", f"'{part.name}' is {result.bias}.", part.name))
        elif tensor.total:
            passed.append((result, statistics))
        verdict.notes += _reservations(result, tensor)
    # For empty inputs, zeros or an untouched buffer are the right answer.
    if passed and not failed and not expectation.allow_zero and not evidence.recording.case.is_empty:
        _weigh_pass(evidence, verdict, expectation, passed)


def _qualified(finding: Finding, evidence: Evidence) -> Finding:
    """A shader that is right by its own text may still mishandle NaN and infinity."""
    if evidence.recording.case.pattern not in NON_FINITE_PATTERNS or evidence.api not in _FINITE_MATH:
        return finding
    caveat = f"{_FINITE_MATH[evidence.api]} lets a driver assume that no value is NaN or infinite."
    return replace(finding, message=f"{finding.message} {caveat}")


def _reservations(result: Score, tensor: Tensor) -> Iterator[Finding]:
    name = tensor.name
    if result.measured and not (tensor.wrong or result.bias) and is_float(result.actual.dtype):
        yield from result.notes
        if tensor.budget > result.usual and all(note.kind != "imprecise" for note in result.notes):
            message = f"'{name}' used {tensor.budget:.0%} of its tolerance, more than rounding usually takes."
            yield Finding("imprecise", message, name)
    if tensor.unjudged:
        count = count_of(tensor.unjudged, "element")
        message = f"{count} of '{name}': the reference is not finite in {tensor.dtype}."
        yield Finding("not_checked", message, name)
        if tensor.unjudged > 9 * tensor.total > 0:
            yield Finding("weak", f"Over nine tenths of '{name}' could not be judged.", name)
    if result.wrapped:
        message = (
            f"Overflow in {count_of(result.wrapped, 'element')} of '{name}': the reference "
            f"does not fit {tensor.dtype}, and was compared after wrapping around."
        )
        yield Finding("not_checked", message, name)


def _weigh_pass(
    evidence: Evidence, verdict: Verdict, expectation: Expectation, passed: list[tuple[Score, Statistics]]
) -> None:
    """Say so when a wrong kernel would have passed as well."""
    name, case = expectation.target.name, evidence.recording.case
    results = [result for result, _ in passed]
    all_zero = all(statistics.all_zero for _, statistics in passed)
    if all_zero and case.has_declared_shape and case.pattern == case.workload.patterns[0]:
        message = f"'{name}' and its reference are both all zero. If that is right, pass allow_zero=True."
        verdict.findings.append(Finding("all_zero", message, name))
        return
    initial = None if expectation.view else expectation.target.buffer.origin.initial
    initial = None if initial is None else expectation.target.buffer.decoded(initial)
    notes = verdict.notes
    if all(result.accepts(result.expected, 1.1) for result in results):
        zeros = all(result.accepts(result.expected, 0.0) for result in results)
        cheat = "all zeros" if zeros else "an error of 10%"
    elif initial is not None and all(result.accepts(result.part.of(initial)) for result in results):
        cheat = "the untouched buffer"
        if all(np.array_equal(result.expected, result.part.of(initial)) for result in results):
            notes = verdict.unless_demanding
    else:
        verdict.demanding = True
        notes += _unchecked_values(passed)
        return
    notes.append(Finding("weak", f"For '{name}', {cheat} would have passed too.", name))


def _unchecked_values(passed: list[tuple[Score, Statistics]]) -> Iterator[Finding]:
    """A sentinel fails every wholly wrong output, while the tolerance that it sets hides all else."""
    for result, statistics in passed:
        expected, rtol, atol = map(result.select, (result.expected, result.rtol, result.atol))
        if statistics.max_expected and (how := weakness(expected, rtol, atol, statistics)):
            name = result.part.name
            yield Finding("weak", f"For '{name}', zeros would have passed {how}.", name)
