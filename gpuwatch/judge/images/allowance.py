"""The error that images add to a result, beyond that of its arithmetic.

Storing a float in a normalized format rounds it to a step. A linear filter has weights of 8 fractional bits,
and a result no finer than its image. What those cost a result is measured by moving the reference's images
by as much, for only as long as the errors need it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gpuwatch.dtypes import Array, is_float
from gpuwatch.judge.evidence import Evidence, Filtering
from gpuwatch.judge.images.flow import Flow, flow_to
from gpuwatch.judge.references import Sides
from gpuwatch.judge.tolerance.arithmetic import typical_of
from gpuwatch.judge.tolerance.sensitivity import widen_movement
from gpuwatch.workloads.buffers import Buffer, Part, widened
from gpuwatch.workloads.errors import WorkloadError
from gpuwatch.workloads.images.formats import Format
from gpuwatch.workloads.recording import Callback, Expectation

# In steps. OpenCL and Direct3D allow a conversion this much, where exact rounding would take half. A filter
# has as much for each axis, since lavapipe rounds after blending along each.
_CONVERSION = 0.6
_WEIGHT_ERROR = 2.0**-8
_RANDOM_PAIRS = 4
_CANCELLED = 4  # The margin where errors of one sign cancel altogether.
_FEW = 1 / 16


class ImageAllowance:
    def __init__(
        self,
        evidence: Evidence,
        expectation: Expectation,
        sides: Sides,
        part: Part,
        expected: Array,
        judged: Array | None,
    ) -> None:
        self._evidence, self._expectation, self._sides, self._part = evidence, expectation, sides, part
        self._expected = np.nan_to_num(expected.astype(np.float64), posinf=0.0, neginf=0.0)
        self._inexact = is_float(sides.actual[part].dtype)
        errors = np.nan_to_num(np.abs(sides.actual[part] - expected.astype(np.float64)), posinf=0.0)
        self._errors = errors if judged is None else np.where(judged, errors, 0.0)
        self._takes = expectation.reference.takes if isinstance(expectation.reference, Callback) else ()

    def measure(self) -> Array:
        stored = allowance = self._for_storing()
        flow = flow_to(self._expectation, self._evidence.recording, self._evidence.uses)
        if isinstance(other := self._expectation.reference, Part) and not self._expectation.view:
            # Either side of two buffers may be the one that came through a filter.
            swapped = replace(self._expectation, target=other)
            flows = flow, flow_to(swapped, self._evidence.recording, self._evidence.uses)
            wider: Iterator[Array] = map(np.maximum, *map(self._for_the_way, flows))
        else:
            wider = self._for_the_way(flow)
        while (self._errors > allowance).any() and (more := next(wider, None)) is not None:
            allowance = stored + more
        return allowance + self._for_a_rounded_reference(allowance)

    def _for_storing(self) -> Array:
        view, reference = self._expectation.view, self._expectation.reference
        allowance = np.zeros(self._expected.shape)
        # An sRGB input is converted as it is read, but comes back exactly if it is stored as sRGB.
        to_srgb = self._part.buffer.image and self._part.buffer.image.srgb
        for side in (self._part, reference):
            if not (isinstance(side, Part) and (format := side.buffer.image) and format.normalized):
                continue
            if view and side is self._part:
                contents = format.decode(self._evidence.values(side, 0))
                *_, movement = _movements(
                    lambda arrays: np.reshape(view(arrays), self._expected.shape),
                    lambda: [contents.copy()],  # noqa: B023  (It is used up at once.)
                    [_CONVERSION * format.step(contents)],
                )
                allowance += _worst_case(*movement)
            elif not view and (side.buffer.role != "input" or (format.srgb and not to_srgb)):
                allowance += _CONVERSION * format.step(self._expected)
        return allowance

    def _for_the_way(self, flow: Flow) -> Iterator[Array]:
        """Yield ever wider allowances for the filters, conversions and images between input and result."""
        taken = {each.origin for each in self._takes}
        if taken:  # An input that only other references take went into their results, and not into this.
            takes = (buffer for each in self._evidence.recording.references for buffer in each.takes)
            taken.update(buffer for buffer in takes if buffer.role == "input")
        # What befalls an image that the reference does not take is assumed to reach the result unscaled.
        stores = [_rounding(each.image, self._expected) for each in flow.rounded]
        filters = [
            self._blind(image, how)
            for image, how in flow.filtered
            if image not in taken or image in flow.rounded
        ]
        # Passes add up in full: a value that changes by less than half a step is rounded back every time.
        stored, filtered = (
            self._inexact * sum(each, np.zeros(self._expected.shape)) for each in (stores, filters)
        )
        yield filtered + stored
        if not any(each.image for each in self._takes):
            return
        pairs = zip(self._takes, self._sides.sensitivity.arguments(), strict=True)
        errors = [_read_error(buffer, values, flow) for buffer, values in pairs]
        if any(np.any(each) for each in errors):
            for movement in self._moved(errors):
                yield filtered + np.maximum(stored, _worst_case(*movement) if self._inexact else movement[1])

    def _blind(self, buffer: Buffer, filtering: Filtering) -> Array:
        """Return a filter's error where it is not known which texels an element came from."""
        values = self._expected if buffer.initial is None else widened(buffer.decoded(buffer.initial))
        finite = values[np.isfinite(values)]
        contrasts = [finite.max(initial=0.0) - finite.min(initial=0.0)] * len(filtering.axes)
        contents = self._evidence.runs[0].contents.get(buffer)
        writers = sum(buffer in each.written for each in self._evidence.uses)
        once = buffer.initial is None and writers == 1 and not self._evidence.recording.writes_to(buffer)
        if contents is not None and once:
            values = widened(buffer.decoded(contents))  # These are what was filtered, or else poison.
            found = [_contrast(values, axis, filtering).max() for axis in filtering.axes]
            contrasts = list(np.fmin(found, contrasts))
        coarse = len(filtering.axes) * _rounding(buffer.image, self._expected)
        return np.asarray(_WEIGHT_ERROR * sum(contrasts) + coarse)

    def _for_a_rounded_reference(self, allowance: Array) -> Array | float:
        """A reference that rounds to steps is a whole one away where a conversion went the other way."""
        format = self._part.buffer.image
        if not (format and format.normalized and self._takes) or self._expectation.view:
            return 0.0
        step = format.step(self._expected)
        steps = self._expected / step
        if not (self._errors > allowance).any() or not np.allclose(steps, np.rint(steps), 0, 1e-4):
            return 0.0
        nudge = (_CONVERSION - 0.5) * float(step.max())
        floats = [is_float(each.dtype) for each in self._sides.sensitivity.arguments()]
        *_, (_, movement) = self._moved([nudge * each for each in floats])
        return np.where(np.isclose(movement, step), step, 0.0)

    def _moved(self, errors: Sequence[Array | float]) -> Iterator[tuple[Array, Array]]:
        sensitivity = self._sides.sensitivity

        def evaluate(arrays: list[Array]) -> Array:
            return sensitivity.tensors(sensitivity.reference(arrays))[self._part]

        return _movements(evaluate, sensitivity.arguments, errors)


def _movements(
    function: Callable[[list[Array]], Array],
    arguments: Callable[[], list[Array]],
    errors: Sequence[Array | float],
) -> Iterator[tuple[Array, Array]]:
    """Yield how far a function's results move when its arguments are off by ± these.

    That is first with one sign throughout, and then, as it grows, with any signs.
    """
    centre = function(arguments()).astype(np.float64)
    movement = alike = np.zeros(centre.shape)
    for pair in range(1 + _RANDOM_PAIRS):
        movement = movement.copy() if pair == 1 else movement
        for sign in (1, -1):
            rng, arrays = np.random.default_rng(pair), arguments()
            for values, error in zip(arrays, errors, strict=True):
                if np.any(error):
                    # Unequal, so that only a result which owes the image nothing stays where it is.
                    signs = (
                        rng.choice([-1, 1], values.shape) * rng.uniform(0.9, 1, values.shape) if pair else 1
                    )
                    values += sign * error * signs
            with suppress(WorkloadError):  # The move broke a condition that the function insists on.
                widen_movement(movement, centre, function(arrays))
        yield alike, movement


def _worst_case(alike: Array, movement: Array) -> Array:
    """One sign is the worst for a blend. For a difference a few draws miss the worst, and two samples that
    share a texel cancel its error, though each has an error of its own.
    """
    cancelling = movement > 1.01 * alike
    if cancelling.mean() < _FEW:
        return movement
    left = float(np.median(alike[cancelling] / movement[cancelling]))
    margin = 1 + (_CANCELLED - 1) * (1 - left) ** 2
    channels = movement.shape[-1] if movement.ndim > 1 and movement.shape[-1] <= 4 else 1
    usual = np.median(movement.reshape(-1, channels), axis=0)
    return np.asarray(margin * np.maximum(movement, usual * (movement > 0)))


def _rounding(format: Format | None, values: Array) -> Array:
    """Return what storing such values in an image costs. A float's conversion may round towards zero."""
    assert format is not None
    if format.normalized:
        return np.full(values.shape, _CONVERSION * format.step(np.ones(4)).max())  # sRGB's grow.
    if format.bits != 16:  # Nothing is converted.
        return np.zeros(values.shape)
    return format.step(np.maximum(np.abs(values), typical_of(np.abs(values))))


def _read_error(buffer: Buffer, values: Array, flow: Flow) -> Array | float:
    """Return how far from these values a kernel may find an image, as if all errors befell it at once."""
    if not buffer.image or not is_float(values.dtype):
        return 0.0
    values = np.nan_to_num(values, posinf=0.0, neginf=0.0)
    error = sum((_rounding(each.image, values) for each in flow.rounded), np.zeros(values.shape))
    step = buffer.image.step(values)
    if buffer.image.srgb:
        error += _CONVERSION * step
    if filtering := next((how for each, how in flow.filtered if each is buffer.origin), None):
        for axis in filtering.axes:
            error += _WEIGHT_ERROR * _contrast(values, axis, filtering) + _CONVERSION * step
    return error


def _contrast(values: Array, axis: int, filtering: Filtering) -> Array:
    """Return the largest difference along an axis among the texels that each may be blended with.

    Those in the rows beside it count too, since the product of two weights may be rounded as well.
    """
    contrast = np.zeros(values.shape)
    for address in filtering.addresses:
        mode = {"repeat": "wrap", "clamp_to_border": "constant"}.get(address, "edge")
        gaps = np.maximum(*(np.abs(values - each) for each in _neighbours(values, axis, mode)))
        for other in set(filtering.axes) - {axis}:
            gaps = np.maximum(gaps, np.maximum(*_neighbours(gaps, other, mode)))
        np.maximum(contrast, gaps, out=contrast)
    return contrast


def _neighbours(values: Array, axis: int, mode: str) -> tuple[Array, Array]:
    widths = [(int(each == axis),) * 2 for each in range(values.ndim)]
    padded = np.moveaxis(np.pad(values, widths, mode), axis, 0)  # type: ignore[call-overload]
    return np.moveaxis(padded[:-2], 0, axis), np.moveaxis(padded[2:], 0, axis)
