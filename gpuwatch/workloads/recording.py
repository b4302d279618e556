"""What a workload function recorded: buffers, steps and expectations. Nothing has run yet."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, chdir, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuwatch.apis import TORCH
from gpuwatch.dtypes import Array
from gpuwatch.errors import suggestion
from gpuwatch.tensors import without_tensors
from gpuwatch.workloads.buffers import Buffer, Part
from gpuwatch.workloads.calls import Call
from gpuwatch.workloads.errors import (
    Skipped,
    SourceLine,
    WorkloadError,
    as_workload_error,
    definition,
    skip_reason,
)
from gpuwatch.workloads.kernel import Source
from gpuwatch.workloads.spec import CaseSpec
from gpuwatch.workloads.torch_reference import as_written, wanted_tensors

Triple = tuple[int, int, int]
COUNTS_BYTES = 12  # Of an indirect dispatch.


@dataclass(eq=False, slots=True)
class Callback:
    """One of the user's functions, and the buffers whose contents it takes."""

    what: str  # Such as "the reference for 'y'".
    function: Callable[..., Any]
    place: SourceLine
    buffers: tuple[Buffer, ...] | None = None  # Until `bind`, None stands for "by parameter name".
    keywords: tuple[str, ...] = ()  # The last arguments are passed under these names.
    deadline: Callable[[], AbstractContextManager[object]] = nullcontext  # Entered around each call.
    # Given the arguments and the call, it may return what the same call gave on another device.
    share: Callable[[Sequence[Array], Callable[[], Any]], Any] | None = None

    @property
    def takes(self) -> tuple[Buffer, ...]:
        return self.buffers or ()

    def bind(self, declared: Mapping[str, Buffer]) -> None:
        written = as_written(self.function)
        self.place = definition(written, self.place)
        if self.buffers is not None:
            return
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except (TypeError, ValueError):
            message = f"{self.what} does not name its parameters; wrap it, as in `lambda x: f(x)`"
            raise WorkloadError(message, self.place) from None
        # A library function's optional parameters, such as a ufunc's `out`, are not meant as buffers.
        own = inspect.isfunction(written) and written.__code__.co_filename == self.place.file
        named = [
            parameter
            for parameter in parameters
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            and (parameter.default is parameter.empty or (own and parameter.name in declared))
        ]
        for name in (parameter.name for parameter in named if parameter.name not in declared):
            message = f"{self.what} takes '{name}', but no buffer has that name.{suggestion(name, declared)}"
            if not own:  # Its parameters cannot be renamed.
                message += " Or list its buffers in `using=`."
            raise WorkloadError(message, self.place)
        self.buffers = tuple(declared[parameter.name] for parameter in named)
        self.keywords = tuple(each.name for each in named if each.kind is not each.POSITIONAL_ONLY)

    def __call__(self, arrays: Sequence[Array]) -> Any:
        return self.share(arrays, lambda: self._call(arrays)) if self.share else self._call(arrays)

    def _call(self, arrays: Sequence[Array]) -> Any:
        split = len(arrays) - len(self.keywords)
        try:
            with self.deadline(), np.errstate(all="ignore"), chdir(os.getcwd()):  # noqa: PTH109
                named = dict(zip(self.keywords, arrays[split:], strict=True))
                return without_tensors(self.function(*arrays[:split], **named))
        except (Skipped, MemoryError):
            raise
        except BaseException as error:
            if reason := skip_reason(error):
                raise Skipped(reason) from None
            told = as_workload_error(error, self.place, self.what)
            if as_written(self.function) is self.function and wanted_tensors(error):
                told.args = (f"{told}. It was given NumPy's arrays; gw.torch_reference gives tensors",)
            raise told from None


@dataclass(frozen=True, slots=True)
class Dispatch:
    sources: Mapping[str, Source]  # By API.
    arguments: tuple[Any, ...]
    rest: Any
    threads: tuple[int, ...] | None
    groups: tuple[int, ...] | None
    local: tuple[int, ...] | None
    shared_bytes: int
    place: SourceLine
    indirect: tuple[Buffer, int] | None = None  # Where the group counts lie: a buffer, and a byte of it.

    @property
    def is_empty(self) -> bool:
        """It has no threads, so it is compiled and checked but not launched."""
        return 0 in (self.threads or self.groups or ())


@dataclass(frozen=True, slots=True)
class HostWrite:
    buffer: Buffer
    values: Array  # Flat, in the buffer's type.
    at: int
    timed: bool = False

    def positions(self) -> Array:
        """Return the index of each value in the buffer's memory."""
        indices = np.unravel_index(np.arange(self.at, self.at + self.values.size), self.buffer.shape)
        return np.asarray(self.buffer.offset + sum(map(np.multiply, indices, self.buffer.strides)))


@dataclass(frozen=True, slots=True)
class Snapshot:
    buffer: Buffer
    timed: bool = False


Step = Dispatch | Call | HostWrite | Snapshot


@dataclass(frozen=True, slots=True)
class Keys:
    """What an output's indices point at, for `case.expect(…, indexes=)`.

    `values` is a buffer, a function of buffers or an array, and `axis=None` stands for flat indices.
    With `ordered=False`, the picks along the axis may come in any order.
    """

    values: Any
    axis: int | None = -1
    ordered: bool = True


@dataclass(eq=False, slots=True)
class Expectation:
    target: Part
    reference: Callback | Part | Array
    place: SourceLine
    accumulations: int | None
    compute: Any
    rtol: float | Array | None
    atol: float | Array | None
    where: Array | None
    view: Callback | None
    allow_zero: bool
    keys: Keys | None = None  # Its `values` have the same form as `reference`.
    among: tuple[Part, ...] = ()  # If the reference returns a tuple: the target of each item.

    def item(self, returned: Any) -> Any:
        """Return the target's share of what the reference returned."""
        if not self.among:
            return returned
        if not isinstance(returned, tuple | list) or len(returned) != len(self.among):
            given = len(returned) if isinstance(returned, tuple | list) else f"one {type(returned).__name__}"
            names = ", ".join(f"'{each.name}'" for each in self.among)
            message = f"the reference for {names} must return a tuple of {len(self.among)}, but gave {given}"
            raise WorkloadError(message, self.place)
        return returned[self.among.index(self.target)]

    def mask(self, tensor: Part) -> Array | None:
        """Return `where`, spread over the axes that a field adds to the target's."""
        if self.where is None:
            return None
        extra = len(tensor.shape) - self.where.ndim
        return np.broadcast_to(self.where.reshape(self.where.shape + (1,) * extra), tensor.shape)


@dataclass(eq=False, slots=True)
class Recording:
    case: CaseSpec
    buffers: dict[str, Buffer] = field(default_factory=dict)  # Snapshots too, in the order made.
    steps: list[Step] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    checks: list[tuple[str, Callback]] = field(default_factory=list)
    measures: list[tuple[str, Callback]] = field(default_factory=list)
    info: dict[str, Any] = field(default_factory=dict)
    drew: bool = False
    saw_device: bool = False
    patterned: bool = False  # Some draw could hold what sets the case's pattern apart.

    @property
    def on_device(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers.values() if buffer.role != "snapshot"]

    @property
    def dispatches(self) -> list[Dispatch]:
        return [step for step in self.steps if isinstance(step, Dispatch)]

    @property
    def calls(self) -> list[Call]:
        return [step for step in self.steps if isinstance(step, Call)]

    @property
    def times_copies(self) -> bool:
        return any(isinstance(step, HostWrite | Snapshot) and step.timed for step in self.steps)

    @property
    def kernel_steps(self) -> list[Dispatch | Call]:
        return [step for step in self.steps if isinstance(step, Dispatch | Call)]

    @property
    def launches_nothing(self) -> bool:
        return not self.calls and all(dispatch.is_empty for dispatch in self.dispatches)

    @property
    def references(self) -> list[Callback]:
        """The references that are functions, and the keys that are."""
        sides = [
            side for each in self.expectations for side in (each.reference, each.keys and each.keys.values)
        ]
        return list(dict.fromkeys(side for side in sides if isinstance(side, Callback)))

    @property
    def callbacks(self) -> list[Callback]:
        """Every function of the user's that judging may call."""
        views = [each.view for each in self.expectations if each.view]
        return [*self.references, *views, *(callback for _, callback in (*self.checks, *self.measures))]

    @property
    def apis(self) -> set[str]:
        """The APIs that have a source for every launch. Of those, CUDA alone can also make calls."""
        sources = [set(dispatch.sources) for dispatch in self.dispatches]
        if not sources and all(call.arrays == TORCH for call in self.calls):
            return {TORCH}
        return set.intersection(*sources, *({"cuda"} for _ in self.calls))

    def writes_to(self, buffer: Buffer) -> list[HostWrite]:
        return [step for step in self.steps if isinstance(step, HostWrite) and step.buffer is buffer]

    def judged(self) -> list[Part]:
        """Return all that an expectation or a check looks at."""
        parts = [Part(buffer) for _, check in self.checks for buffer in check.takes]
        for expectation in self.expectations:
            parts.append(expectation.target)
            if isinstance(expectation.reference, Part):
                parts.append(expectation.reference)
        return parts

    def finish(self, place: SourceLine) -> None:
        """Resolve names, and refuse a case that could pass without proving anything."""
        for _, callback in (*self.checks, *self.measures):
            callback.bind(self.buffers)
        for reference in self.references:
            self._bind_reference(reference)
        if not self.kernel_steps:
            raise WorkloadError("the workload launches no kernel", place)
        for expectation in self.expectations:
            if reason := self._foregone(expectation):
                raise WorkloadError(f"{reason}, so no kernel could fail this", expectation.place)
        if not self.apis:
            message = "no API has a source for every launch; a case runs on one device"
            message += ", and case.call mixes only with CUDA kernels" if self.calls else ""
            raise WorkloadError(message, self.dispatches[-1].place)
        judged = {part.buffer.origin for part in self.judged()}
        for buffer in self.on_device:
            if buffer.role == "output" and buffer not in judged:
                message = (
                    f"nothing is expected of the output '{buffer.name}'; "
                    "judge it with case.expect or case.check, or make it case.scratch"
                )
                raise WorkloadError(message, buffer.place)
        if all(buffer.role == "input" for buffer in judged):
            message = "nothing is expected: no case.expect or case.check looks at what the kernel writes"
            raise WorkloadError(message, place)

    def _foregone(self, expectation: Expectation) -> str | None:
        """Say so if the steps since the last launch settle an expectation by themselves."""
        target, reference = expectation.target, expectation.reference
        if target.buffer.role == "snapshot":
            return None
        for step in reversed(self.steps):
            if isinstance(step, Dispatch | Call):
                break
            if isinstance(step, HostWrite) and step.buffer is target.buffer:
                whole = step.values.size == target.buffer.size
                return f"the host overwrites '{target.name}' after the last launch" if whole else None
            same = isinstance(step, Snapshot) and step.buffer.origin is target.buffer
            if same and isinstance(reference, Part) and reference == Part(step.buffer, target.path):
                return f"nothing runs between the snapshot '{step.buffer.name}' and the end"
        return None

    def _bind_reference(self, reference: Callback) -> None:
        reference.bind(self.buffers)
        for buffer in reference.takes:
            if buffer.role in ("output", "scratch"):
                message = (
                    f"{reference.what} takes the {buffer.role} '{buffer.name}', which has no initial "
                    "contents; name a case.snapshot of it, or use case.check"
                )
                raise WorkloadError(message, reference.place)
