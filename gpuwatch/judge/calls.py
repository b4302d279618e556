"""What the calls of a case add to its verdict."""

from dataclasses import replace

from gpuwatch.judge.evidence import Evidence
from gpuwatch.judge.verdict import Verdict
from gpuwatch.model.findings import Finding

_MOST_CONFIGURATIONS = 8


def judge_calls(evidence: Evidence, verdict: Verdict) -> None:
    """Take over what was found during the calls, once for both runs."""
    logs = [run.log for run in evidence.runs]
    verdict.findings += _distinct([finding for log in logs for finding in log.findings])
    verdict.notes += _distinct([note for log in logs for note in log.notes])


def name_configurations(evidence: Evidence, verdict: Verdict) -> None:
    """An autotuner's choice differs between cases, so a failure that does not name it looks random."""
    chosen = [*evidence.runs[0].log.configurations | evidence.runs[1].log.configurations]
    if chosen and verdict.findings:
        first = verdict.findings[0]
        named = "; ".join(chosen[:_MOST_CONFIGURATIONS]) + ("; …" if chosen[_MOST_CONFIGURATIONS:] else ".")
        verdict.findings[0] = replace(first, message=f"{first.message}\nThe autotuner chose {named}")


def allow_for_tf32(evidence: Evidence) -> None:
    """Triton and cuDNN use TF32 unasked, so it is the `compute` of an expectation that states none."""
    if not (sign := evidence.narrow_types.get("tf32")):
        return
    unstated = [each for each in evidence.recording.expectations if each.compute is None]
    for expectation in unstated:
        expectation.compute = "tf32"
    if unstated:
        message = (
            f"Judged at the precision of TF32, about three digits, since {sign}. "
            "Pass compute='tf32' to accept that, or compute='float32' to refuse it."
        )
        evidence.notes.append(Finding("imprecise", message))


def _distinct(findings: list[Finding]) -> list[Finding]:
    """The counts in a message may differ between the runs."""
    return list({(each.kind, each.buffer, each.location): each for each in findings[::-1]}.values())[::-1]
