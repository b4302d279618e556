"""How far a reference's results move when its inputs, or its intermediate values, are rounded otherwise."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from gpuwatch.comparison.tolerances import unit_roundoff
from gpuwatch.dtypes import Array, DType, float_info
from gpuwatch.judge.tolerance.arithmetic import Arithmetic
from gpuwatch.judge.tolerance.instrumented import Instrumented, Trial, plain
from gpuwatch.judge.tolerance.interception import call_instrumented
from gpuwatch.judge.tolerance.rounding import Coverage, Rounding
from gpuwatch.judge.tolerance.storage import Storage
from gpuwatch.workloads.buffers import Part, float_fields
from gpuwatch.workloads.errors import SourceLine, WorkloadError
from gpuwatch.workloads.recording import Callback

Tensors = dict[Part, Array]

_LARGEST = float(np.finfo(np.float32).max)
_INPUT_PAIRS = 4
_FEWEST_PAIRS, _MOST_PAIRS = 4, 16
_STORAGE_TRIALS = 32
# In elements rounded, which take some 30 ns each: for one trial, beside a share for each element given.
_MOST_WORK, _WORK_PER_ELEMENT = 1 << 27, 32


@dataclass(slots=True)
class _Measurement:
    """It is taken step by step, since each costs a reference, and resumed by whoever needs more of it."""

    movement: Tensors
    steps: Iterator[None] = field(init=False)
    coverage: Coverage = field(default_factory=lambda: Coverage(complete=False))
    begun: bool = False

    def of(self, part: Part) -> Iterator[Array]:
        if self.begun:
            yield self.movement[part]
        for _ in self.steps:
            self.begun = True
            yield self.movement[part]


@dataclass(slots=True)
class Sensitivity:
    reference: Callback
    arguments: Callable[[], list[Array]]  # Fresh copies, with floats as float64.
    tensors: Callable[[Any], Tensors]  # Takes apart what the reference returns.
    expected: Tensors
    place: SourceLine
    viewing_error: Callable[[], Tensors]  # What the rounding of a buffer costs the view that is judged.
    _measurements: dict[object, _Measurement] = field(default_factory=dict, init=False)

    def to_inputs(self, part: Part, nudge: float) -> Iterator[Array]:
        """Yield, as it grows, how far each expected value moves when the inputs move by a few roundings."""
        return self._measurement(nudge, lambda into: self._move_inputs(into.movement, nudge)).of(part)

    def to_rounding(self, part: Part, arithmetic: Arithmetic) -> Iterator[Array]:
        """Likewise for the values inside the reference. It yields nothing if they cannot be reached."""
        return self._measurement(arithmetic, lambda into: self._round_inside(into, arithmetic)).of(part)

    def to_storage(self, part: Part, dtype: DType) -> Iterator[Array]:
        """Likewise for what the operations of a torch reference hand each other, if that is of this type."""
        return self._measurement(("storage", dtype), lambda into: self._store(into.movement, dtype)).of(part)

    def coverage(self, arithmetic: Arithmetic) -> Coverage:
        """Say how much of the reference `to_rounding` has seen."""
        return self._measurements[arithmetic].coverage

    def input_scale(self) -> float:
        """Return the size of the smallest float input, each taken at its largest value."""
        fields = float_fields(self.arguments())
        sizes = (float(np.abs(each[np.isfinite(each)]).max(initial=0.0)) for each in fields)
        return min(filter(None, sizes), default=0.0)

    def drift_in_float32(self, part: Part) -> Array | None:
        """Return how far the reference errs when it is given its float32 inputs as they are."""
        takes = self.reference.takes
        if not any(buffer.seen_dtype == np.float32 for buffer in takes):
            return None
        pairs = zip(takes, self.arguments(), strict=True)
        narrow = [
            array.astype(np.float32) if each.seen_dtype == np.float32 else array for each, array in pairs
        ]
        try:
            values = self._evaluate(narrow)[part]
        except WorkloadError:
            return None
        return np.asarray(np.abs(values.astype(np.float64) - self.expected[part]))

    def without_infinities(self, part: Part) -> Array | None:
        """Return the results with ±1 in the place of each infinite input."""
        arrays = self.arguments()
        for values in float_fields(arrays):
            np.copyto(values, np.sign(values), where=np.isinf(values))
        try:
            return self._evaluate(arrays)[part]
        except WorkloadError:
            return None

    def _evaluate(self, arrays: list[Array]) -> Tensors:
        return self.tensors(self.reference(arrays))

    def _measurement(self, key: object, steps: Callable[[_Measurement], Iterator[None]]) -> _Measurement:
        if key not in self._measurements:
            measurement = _Measurement({part: np.zeros(each.shape) for part, each in self.expected.items()})
            measurement.steps = steps(measurement)
            self._measurements[key] = measurement
        return self._measurements[key]

    def _widen(self, movement: Tensors, moved: Tensors) -> None:
        for part, values in moved.items():
            widen_movement(movement[part], self.expected[part], plain(values))

    def _require_repeatable(self) -> None:
        """Otherwise its own wandering would pass for sensitivity, and widen the limit without bound."""
        if not self._agrees(self._evaluate(self.arguments())):
            raise WorkloadError(
                f"{self.reference.what} gave different answers for the same inputs; "
                "it must not draw random numbers or change anything outside itself",
                self.place,
            )

    def _move_inputs(self, movement: Tensors, nudge: float) -> Iterator[None]:
        self._require_repeatable()
        dtypes = [buffer.seen_dtype for buffer in self.reference.takes]
        for arrays in chain(nudged(self.arguments, nudge), _flushed(self.arguments, dtypes)):
            with suppress(WorkloadError):  # The nudge broke a condition that the reference insists on.
                self._widen(movement, self._evaluate(arrays))
            yield
        for part, error in self.viewing_error().items():
            movement[part] += error
            yield

    def _round_inside(self, into: _Measurement, arithmetic: Arithmetic) -> Iterator[None]:
        elements = sum(each.size for each in self.reference.takes) + sum(map(np.size, self.expected.values()))
        most_work = _MOST_WORK + _WORK_PER_ELEMENT * elements

        def evaluate(trial: Trial) -> Tensors:
            return self.tensors(call_instrumented(self.reference, self.arguments(), trial))

        # With nothing moved it must give its usual results, or else the instruments change its meaning.
        rehearsal = Trial(Rounding(arithmetic, None), most_work)
        try:
            results = evaluate(rehearsal)
        except (WorkloadError, MemoryError):  # Want of memory here must not erase a failure.
            return
        if not self._agrees({part: plain(values) for part, values in results.items()}):
            return
        into.coverage = coverage = rehearsal.rounding.coverage
        coverage.complete &= all(isinstance(values, Instrumented) for values in results.values())
        coverage.complete &= coverage.operations > 0
        for seed in range(min(max(_FEWEST_PAIRS, _MOST_WORK // (rehearsal.work + 1)), _MOST_PAIRS)):
            rounding = Rounding(arithmetic, seed)
            for _ in range(2):
                try:
                    self._widen(into.movement, evaluate(Trial(rounding, 2 * most_work)))
                except (WorkloadError, MemoryError):
                    coverage.complete = False
                rounding.mirror()
            yield

    def _store(self, movement: Tensors, dtype: DType) -> Iterator[None]:
        from gpuwatch.judge.tolerance.torch_trials import Stored

        self._require_repeatable()
        for seed in range(_STORAGE_TRIALS):
            with suppress(WorkloadError, MemoryError):
                mode = Stored(Storage(dtype, seed, max(map(np.size, self.expected.values()))))
                self._widen(movement, self.tensors(mode.call(self.reference, self.arguments())))
            if not any(each.any() for each in movement.values()):
                return
            if seed % 2:
                yield

    def _agrees(self, again: Tensors) -> bool:
        for part, expected in self.expected.items():
            values = expected.astype(np.float64)
            scale = np.abs(values[np.isfinite(values)]).max(initial=0.0)
            # A threaded library may add in another order.
            noise = 64 * unit_roundoff(again[part].dtype) * scale
            if not np.allclose(again[part].astype(np.float64), values, 0, noise, equal_nan=True):
                return False
        return True


def nudged(arrays: Callable[[], list[Array]], nudge: float) -> Iterator[list[Array]]:
    """Yield fresh `arrays()` with their floats scaled by 1 ± nudge·N(0, 1), in seeded pairs.

    Whole values stay as they are: they may be indices, counts or exact ties.
    """
    for sign in (1, -1):
        for pair in range(_INPUT_PAIRS):
            rng, copies, moved = np.random.default_rng(pair), arrays(), False
            for values in float_fields(copies):
                movable = values != np.rint(values)
                moved |= bool(movable.any())
                values *= 1 + sign * nudge * rng.standard_normal(values.shape) * movable
            if not moved:
                return
            yield copies


def _flushed(arrays: Callable[[], list[Array]], dtypes: Sequence[DType]) -> Iterator[list[Array]]:
    """If some values were denormal in their own types, yield them as zeros, as a device may read them."""
    copies, found = arrays(), False
    originals = float_fields([np.empty(0, dtype) for dtype in dtypes])
    for values, original in zip(float_fields(copies), originals, strict=True):
        denormal = (np.abs(values) < float(float_info(original.dtype).smallest_normal)) & (values != 0)
        found |= bool(denormal.any())
        values[denormal] *= 0
    if found:
        yield copies


def widen_movement(movement: Array, centre: Array, moved: Array) -> None:
    """Raise `movement` to |moved − centre|. A step out of the function's domain counts for nothing.

    An infinity that becomes anything else has moved by the largest number.
    """
    distance = np.abs(np.subtract(moved, centre, dtype=np.float64))
    if not (finite := np.isfinite(distance)).all():
        movement[np.isinf(centre) & (moved != centre)] = _LARGEST
    np.maximum(movement, distance, out=movement, where=finite)
