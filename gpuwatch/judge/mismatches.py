"""The findings for a tensor with wrong values, and what else the evidence says about their cause."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuwatch.comparison.diagnosis.explain import explain
from gpuwatch.comparison.tolerances import unit_roundoff
from gpuwatch.comparison.wording import EVERY_ELEMENT, EVERY_TEXEL
from gpuwatch.dtypes import Array, is_float
from gpuwatch.judge.causes.failure import Failure
from gpuwatch.judge.causes.kernel import coarser_type, miscompiled_remainder, subgroup_width
from gpuwatch.judge.causes.likeliest import likeliest_cause
from gpuwatch.judge.causes.narrow_misses import narrow_miss
from gpuwatch.judge.causes.sampling import rounded_on_the_way
from gpuwatch.judge.evidence import Evidence
from gpuwatch.judge.references import Sides
from gpuwatch.judge.score import Score
from gpuwatch.judge.verdict import Verdict, elements
from gpuwatch.model.findings import Finding
from gpuwatch.model.results import Tensor
from gpuwatch.text import format_number
from gpuwatch.workloads.buffers import Part, float_fields
from gpuwatch.workloads.images.formats import FORMATS
from gpuwatch.workloads.recording import Callback, Expectation

# A failing multi-step run can have hundreds of wrong tensors; the first few tell the story.
_MOST_EXPLAINED = 6
_STREAMS = "The two runs differ, and the function uses another stream, so a wait is probably missing"
_NARROW_SUM_ROUNDINGS = 16  # Of the largest result. Beyond that, something else is wrong.


@dataclass(frozen=True, slots=True)
class Failing:
    evidence: Evidence
    expectation: Expectation
    sides: Sides  # Of the run that is reported, like `score` and `tensor`.
    score: Score
    tensor: Tensor
    runs: list[Score]  # Of each run that was judged.

    def report(self, verdict: Verdict, accounted: Mapping[Part, Array]) -> None:
        """`accounted` holds the elements that a finding about poison already explains."""
        score, tensor, reference = self.score, self.tensor, self.expectation.reference
        parts = [score.part, *(reference.tensors() if isinstance(reference, Part) else ())]
        masks = [accounted[part] for part in parts if part in accounted]
        if len(verdict.failing) < _MOST_EXPLAINED:
            verdict.failing[tensor.name] = score.expected, score.actual
            self._explain()
            if tensor.image:
                wrong = Failure(self.evidence, self.expectation, score).wrong
                sides = score.expected, score.actual, wrong, len(FORMATS[tensor.image].channels)
                verdict.images[tensor.name] = sides
            verdict.causes_to_seek.append(partial(self._seek_cause, poisoned=bool(masks)))
        unexplained = np.ones(score.actual.shape, bool)
        if masks:
            tensor.passing_rtol = tensor.passing_atol = None  # No tolerance excuses poison.
            tensor.diagnosis = tuple(
                line.replace(" NaN.", " NaN from gpuwatch's poison.") if self._only_poison(masks) else line
                for line in tensor.diagnosis
                if not (tensor.image and line.startswith("Every wrong element is"))  # The poison.
            )
            if self.expectation.view or any(mask.shape != unexplained.shape for mask in masks):
                return
            unexplained &= ~np.any(masks, axis=0)
        verdict.findings += self._findings(unexplained)

    def _explain(self) -> None:
        score = self.score
        actual, expected, atol = score.actual, score.expected, score.atol
        if score.judged is not None:
            atol = np.where(score.judged, atol, np.inf)
            keep = score.judged | (np.isfinite(actual) & np.isfinite(expected))
            actual, expected = (np.where(keep, side, side.dtype.type(0)) for side in (actual, expected))
        width = self.evidence.group_width
        explain(
            self.tensor, actual, expected, atol, group_width=width, rtol=score.rtol, equal_nan=score.equal_nan
        )

    def _seek_cause(self, poisoned: bool) -> None:
        with suppress(MemoryError):
            failure = Failure(self.evidence, self.expectation, self.score)
            cause = likeliest_cause(failure, poisoned)
            last = subgroup_width(failure) or (
                None if cause or poisoned else rounded_on_the_way(failure) or narrow_miss(failure)
            )
            shape = [
                line
                for line in self.tensor.diagnosis
                if not cause or line not in (EVERY_ELEMENT, EVERY_TEXEL)
            ]
            self.tensor.diagnosis = tuple(filter(None, (cause, *shape, miscompiled_remainder(failure), last)))

    def _only_poison(self, masks: list[Array]) -> bool:
        return sum(int(mask.sum()) for mask in masks) >= self.tensor.non_finite

    def _findings(self, unexplained: Array) -> Iterator[Finding]:
        name = self.tensor.name
        broken = [_non_finite(run) & unexplained for run in self.runs]
        if (lost := np.any(broken, axis=0)).any():
            yield self._lost(lost, first_run_only=len(broken) == 2 and not broken[1].any())
        remaining = [_restricted(run, unexplained & ~lost) for run in self.runs]
        counts = [run.gather(run.actual).wrong for run in remaining]
        if any(counts):
            worst = remaining[counts.index(max(counts))]
            yield Finding("mismatch", " ".join(self._mismatch(worst, counts)), name)

    def _lost(self, lost: Array, first_run_only: bool) -> Finding:
        """NVIDIA's arithmetic drops a NaN's payload, so one more run has to tell guards from poison."""
        part, name = self.score.part, self.tensor.name
        kind, cause = "non_finite", "NaN or infinite where the reference is finite"
        if first_run_only and self.evidence.guards_only and not self.expectation.view:
            if (lost & ~np.isfinite(part.of(self.evidence.guards_only.contents[part.buffer]))).any():
                kind = "overread"
                padded = any(buffer.placement for buffer in self.evidence.frames)
                guards = "the guard bands and padding" if padded else "the guard bands"
                cause = f"NaN only while {guards} hold NaN, so the kernel probably read outside a buffer"
            else:
                cause = "NaN only while the poison is, so the kernel probably read its own output or scratch"
        if kind == "non_finite" and self._streams_race():
            cause = f"not finite. {_STREAMS}"
        return Finding(kind, f"{elements(name, lost)}: {cause}.", name)

    def _mismatch(self, score: Score, counts: list[int]) -> Iterator[str]:
        actual, expected = (side.astype(np.float64) for side in (score.actual, score.expected))
        error, judged = np.abs(actual - expected), np.asarray(score.judged)
        wrong = (error > score.atol + score.rtol * np.abs(expected)) & judged & np.isfinite(error)
        largest = float(error[wrong].max(initial=0.0))
        share = f" in {max(counts):,} of {self.tensor.total:,} elements" if self.tensor.total > 1 else ""
        extent = f", by up to {format_number(largest)}" if largest else ""
        yield f"'{self.tensor.name}' is wrong{share}{extent}."
        if (~np.isfinite(expected) & np.isfinite(actual) & judged).any():
            yield "A NaN or an infinity in the reference came out finite."
        if counts[1:] == [0] and (repeated := self.evidence.runs[0].log.repeated):
            yield repeated
        elif self._streams_race():
            yield f"{_STREAMS}."
        elif len(set(counts)) > 1:
            state = "state kept from an earlier call, " if self.evidence.recording.calls else ""
            yield (
                f"The other run had {min(counts):,} wrong, which points to {state}a race, "
                "a read of unwritten or out-of-range memory, or faulty hardware."
            )
        elif score.measured and largest and isinstance(self.expectation.reference, Callback):
            yield from self._rounding_hints(self.expectation.reference, score, wrong, largest)

    def _streams_race(self) -> bool:
        return self.evidence.runs[0].log.other_stream and not self.evidence.repeats(self.score.part.buffer)

    def _rounding_hints(
        self, reference: Callback, score: Score, wrong: Array, largest: float
    ) -> Iterator[str]:
        """Say what the measured limit cannot know, where that may be the cause."""
        taken = {buffer.origin for buffer in reference.takes}
        untaken = [
            f"'{buffer.name}'"
            for buffer in self.evidence.recording.on_device
            if buffer.initial is not None and buffer not in taken
            if any(field.any() for field in float_fields([buffer.initial]))
        ]
        if untaken and all(buffer.role != "snapshot" for buffer in reference.takes):
            yield f"The reference does not take {', '.join(untaken)}, whose rounding the limit leaves out."
        if not is_float(self.score.actual.dtype):
            return
        if advice := coarser_type(Failure(self.evidence, self.expectation, score), self.tensor.dtype):
            yield advice
            return
        peak = np.abs(score.expected[np.isfinite(score.expected)]).max(initial=0.0)
        narrow_sums = self.evidence.runs[0].log.narrow_sums
        if narrow_sums and largest < _NARROW_SUM_ROUNDINGS * unit_roundoff(self.tensor.dtype) * peak:
            yield narrow_sums
            return
        drift = self.sides.sensitivity.drift_in_float32(self.score.part)
        if drift is not None and np.nanmax(drift[wrong], initial=0.0) >= largest / 4:
            yield (
                "The reference itself errs as much when evaluated in float32, so the formula loses these "
                "digits to cancellation: rearrange it, or if that is acceptable give an atol."
            )


def _non_finite(score: Score) -> Array:
    lost = ~np.isfinite(score.actual) & np.isfinite(score.expected)
    return np.asarray(lost if score.judged is None else lost & score.judged)


def _restricted(score: Score, mask: Array) -> Score:
    return replace(score, judged=mask if score.judged is None else mask & score.judged)
