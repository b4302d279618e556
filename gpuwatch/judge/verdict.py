"""A verdict as it is being built, and the words in which findings name elements."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuwatch.dtypes import Array
from gpuwatch.judge.score import Score
from gpuwatch.model.findings import ERROR_KINDS, Finding
from gpuwatch.model.results import CaseStatus, Tensor
from gpuwatch.workloads.errors import Skipped


@dataclass(slots=True)
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    info: dict[str, Any] = field(default_factory=dict)
    judged: int = 0  # Values compared, and truth values checked.
    demanding: bool = False  # Some expectation passed that no idle kernel could have met.
    # That a buffer stays as it is makes a weak test alone, and a fair one beside a demanding expectation.
    unless_demanding: list[Finding] = field(default_factory=list)
    cut_short: Skipped | None = None  # Why some of it was not judged. It counts only if nothing was found.
    reference_seconds: float = 0.0
    scores: list[Score] = field(default_factory=list)  # Of the buffers' final contents.
    # Expected and actual values of the failing tensors, by name.
    failing: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    # Likewise for images, with their wrong elements and their number of channels: all that pictures need.
    images: dict[str, tuple[Array, Array, Array, int]] = field(default_factory=dict)
    # Each adds to a diagnosis. They give the reference unusual inputs, so they wait until all is judged.
    causes_to_seek: list[Callable[[], None]] = field(default_factory=list)


def status_of(verdict: Verdict) -> CaseStatus:
    if any(finding.kind in ERROR_KINDS for finding in verdict.findings):
        return "error"
    if verdict.findings or any(tensor.wrong for tensor in verdict.tensors):
        return "fail"
    return "pass" if verdict.judged and not verdict.cut_short else "skip"


def first_place(name: str, mask: Array) -> str:
    """Name the first element that a mask holds, as in `y[3, 0]`."""
    index = np.unravel_index(int(np.argmax(mask)), mask.shape)
    return f"{name}[{', '.join(map(str, index))}]"


def elements(name: str, mask: Array) -> str:
    """Name the elements that a mask holds, as in `3 of 16 elements of 'y', from y[13]`."""
    if (count := int(mask.sum())) == 1:
        return first_place(name, mask)
    return f"{count:,} of {mask.size:,} elements of '{name}', from {first_place(name, mask)}"
