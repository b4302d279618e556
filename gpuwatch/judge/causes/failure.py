"""A failing tensor beside the inputs that it came from."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gpuwatch.dtypes import Array
from gpuwatch.judge.evidence import Evidence
from gpuwatch.judge.references import Sides
from gpuwatch.judge.score import Score
from gpuwatch.reflect.traits import Traits, traits_of
from gpuwatch.workloads.buffers import Buffer, Part, widened
from gpuwatch.workloads.errors import Skipped, WorkloadError
from gpuwatch.workloads.recording import Callback, Expectation


class Failure:
    """The arrays are float64, and have the tensor's shape."""

    def __init__(self, evidence: Evidence, expectation: Expectation, score: Score) -> None:
        self.evidence, self.expectation, self.score = evidence, expectation, score
        self.actual, self.expected = (side.astype(np.float64) for side in (score.actual, score.expected))
        self.error = self.actual - self.expected
        self.limit = np.broadcast_to(score.atol + score.rtol * np.abs(self.expected), self.actual.shape)
        judged = np.ones(self.actual.shape, bool) if score.judged is None else score.judged
        right = np.isfinite(self.error) & (np.abs(self.error) <= self.limit)
        if score.equal_nan:
            right |= (self.actual == self.expected) | (np.isnan(self.actual) & np.isnan(self.expected))
        self.wrong, self.right = judged & ~right, judged & right
        self.finite = judged & np.isfinite(self.error)
        self.reference = expectation.reference if isinstance(expectation.reference, Callback) else None

    @cached_property
    def buffers(self) -> tuple[Buffer, ...]:
        """Those that the reference takes; or else all that hold one thing from the start."""
        if self.reference:
            return self.reference.takes
        recording = self.evidence.recording
        return tuple(
            each for each in recording.on_device if each.initial is not None and not recording.writes_to(each)
        )

    @cached_property
    def inputs(self) -> dict[Part, Array]:
        """Each plain field of those buffers, in its own type. An empty one explains nothing."""
        parts = (part for each in self.buffers if each.size for part in Part(each).tensors())
        return {part: part.of(self._contents(part.buffer)) for part in parts}

    @cached_property
    def traits(self) -> list[Traits]:
        """Of each of `evidence.kernels`."""
        return [traits_of(kernel.source, kernel.entry) for kernel in self.evidence.kernels]

    def reference_with(self, changed: dict[Part, Array]) -> Array | None:
        """Return the reference for other inputs, or None if it refuses them."""
        reference = self.reference
        assert reference is not None
        arrays = {each: widened(self._contents(each)) for each in reference.takes}
        for part, values in changed.items():
            part.of(arrays[part.buffer])[...] = values
        bound = Callback(
            reference.what, lambda: reference([arrays[each] for each in reference.takes]), reference.place, ()
        )
        try:
            sides = Sides(self.evidence, replace(self.expectation, reference=bound), 0, None)
        except (WorkloadError, Skipped):
            return None
        return sides.expected[self.score.part].astype(np.float64)

    def _contents(self, buffer: Buffer) -> Array:
        return buffer.decoded(
            self.evidence.runs[0].contents[buffer] if buffer.initial is None else buffer.initial
        )
