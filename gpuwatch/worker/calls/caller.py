"""One call: hand the function its arrays, watch it, and take its results."""

import math
import os
import random
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuwatch.devices.contract import Device, Span
from gpuwatch.devices.errors import DeviceError, Failure
from gpuwatch.judge.evidence import CallLog
from gpuwatch.model.findings import Finding
from gpuwatch.reflect.problems import InterfaceError
from gpuwatch.worker.calls.allocations import allocations_of
from gpuwatch.worker.calls.errors import as_users_error, asks_for_cuda
from gpuwatch.worker.calls.library import DeviceArray, DeviceBytes, Library, library
from gpuwatch.worker.calls.results import require_writers, results_of
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.worker.heartbeat import Heartbeat
from gpuwatch.worker.staging import LaunchError, Stage
from gpuwatch.workloads.buffers import Buffer
from gpuwatch.workloads.calls import Call, mapped
from gpuwatch.workloads.errors import Skipped, skip_reason
from gpuwatch.workloads.torch_reference import as_written

if TYPE_CHECKING:
    from gpuwatch.worker.calls.torch_state import TorchState

_CPU_TIMEOUTS = 6  # The interpreter is slow, so on the CPU a call has as long as a reference has.
_FIRST_CALL_GRACE = 20.0  # A GPU's libraries load their kernels at first use, with no Python to show it.
_THREAD_SECONDS = 0.5


class Caller:
    def __init__(self, device: Device, heartbeat: Heartbeat, stage: Stage, timeout: float) -> None:
        self._device = device
        self._heartbeat = heartbeat
        self._stage = stage
        self._on_cpu = device.info.kind == "cpu"
        self._timeout = timeout * (_CPU_TIMEOUTS if self._on_cpu else 1)
        self._state: TorchState | None = None
        self._with_streams: list[Call] = []

    def make(
        self, call: Call, run: int | None, log: CallLog, spans: dict[Buffer, Span] | None = None
    ) -> float:
        """Return the seconds that it took, or NaN. The device must be idle, and is so again afterwards.

        A sanitizer gives no `run`, and the `spans` of its own in which the buffers lie.
        """
        grace = 0.0 if self._on_cpu or run == 1 else _FIRST_CALL_GRACE
        likely = next((each.dtype for each in call.buffers), np.dtype(np.float32))
        watch = Watch(self._stage.recording.case.id, run, likely, log)
        watch.starts_late = any(call is each for each in self._with_streams)
        self._heartbeat.announce(f"running {call.name}", self._timeout, call.place, grace)
        arrays = library(call.arrays, self._device.torch_name)
        with self._reporting(call, arrays):
            seconds = None
            try:
                return (seconds := self._make(call, arrays, watch, spans or {}))
            finally:  # Even after an error, or the next call would be blamed for this one's overrun.
                allocations_of(arrays).check(watch)
                if self._state and (seconds is None or call is self._stage.recording.calls[-1]):
                    log.findings += self._state.restore()
                    arrays.synchronize()

    def _make(self, call: Call, arrays: Library, watch: Watch, spans: dict[Buffer, Span]) -> float:
        def data(buffer: Buffer) -> DeviceBytes:
            span = spans.get(buffer) or self._stage.data(buffer)
            return arrays.wrap(self._device.share(span.memory))[span.offset :][: buffer.stored_bytes]

        def view(buffer: Buffer) -> DeviceArray:
            return arrays.view(data(buffer), buffer)

        # The function may reshape or rebind what it is given, so it gets views of its own.
        given = {buffer: view(buffer) for buffer in call.given}
        targets = {buffer: arrays.bits(view(buffer)) for buffer in call.buffers}
        function, *adopted = mapped((call.function, call.arguments, call.keywords), arrays.adopt)
        self._save_state(call, function, adopted)
        arguments, keywords = mapped(adopted, lambda each: given[each] if isinstance(each, Buffer) else each)
        self._seed(call, arrays)
        arrays.synchronize()
        threads, began = set(threading.enumerate()), time.perf_counter()
        with watch.active(), arrays.guarding(watch), chdir(os.getcwd()):  # noqa: PTH109
            returned = function(*arguments, **keywords)
        if call.returns is None and returned is not None:
            require_writers(call, self._stage.recording)
        results = results_of(call, returned, arrays)
        written = {buffer: targets[buffer] for buffer in call.given if buffer.role != "input"}
        written |= {buffer: bits for buffer, (bits, _) in results.items()}
        # These copies follow the function's work on this stream, and so see what its caller would.
        with watch.paused():
            at_return = {buffer: arrays.copy(bits) for buffer, bits in written.items()}
        arrays.synchronize()
        seconds = time.perf_counter() - began - watch.overhead
        _await_threads(set(threading.enumerate()) - threads)
        for buffer, bits in written.items() if watch.run is not None else ():
            if bool((bits != at_return[buffer]).any()):
                watch.log.findings.append(_late(call, buffer))
                at_return[buffer] = arrays.copy(bits)
        for buffer in results:
            self._deliver(call, buffer, at_return[buffer], targets[buffer], watch.log)
        allocations = allocations_of(arrays)
        for buffer, (_, address) in results.items():
            given_to_it = any(address in arrays.addresses(data(each)) for each in call.given)
            if buffer.size and not (allocations.name(address, buffer.name) or given_to_it):
                watch.log.notes.append(_unguarded(call, buffer))
        if watch.delays and watch.run is not None and not watch.starts_late:
            self._with_streams.append(call)
        return math.nan if watch.delays or watch.starts_late else seconds

    def _save_state(self, call: Call, function: Any, arguments: Any) -> None:
        if call.arrays == "torch":
            from gpuwatch.worker.calls.torch_state import TorchState

            self._state = self._state or TorchState(
                [as_written(each.function) for each in self._stage.recording.references]
            )
            self._state.save(call, function, arguments)

    def _deliver(
        self, call: Call, buffer: Buffer, result: DeviceArray, target: DeviceArray, log: CallLog
    ) -> None:
        """An output that the function was given to fill is judged as it left it."""
        calls, launches = self._stage.recording.calls, self._stage.launches
        earlier = any(buffer in each.buffers for each in calls[: calls.index(call)])
        if buffer.role != "output" or buffer not in call.given or earlier or launches:
            target[...] = result
        elif bool((target != result).any()):
            message = (
                f"{call.name} was given '{buffer.name}' to fill, and returned other values than it holds."
            )
            log.findings.append(Finding("mismatch", message, buffer.name, call.place.locate()))

    def _seed(self, call: Call, arrays: Library) -> None:
        """A function that draws random numbers gets the same ones in each run."""
        recording = self._stage.recording
        case = recording.case
        seed = zlib.crc32(ascii((case.size, case.seed, case.entropy(), recording.steps.index(call))).encode())
        random.seed(seed)
        np.random.seed(seed)
        arrays.seed(seed)

    @contextmanager
    def _reporting(self, call: Call, arrays: Library) -> Iterator[None]:
        try:
            yield
        except DeviceError as error:
            raise LaunchError(error, call.name, call.place) from None
        except Skipped:
            raise
        except BaseException as error:
            try:
                arrays.synchronize()  # If a kernel faulted, that is the truer error.
            except DeviceError as lost:
                raise LaunchError(lost, call.name, call.place) from None
            if reason := skip_reason(error):
                raise Skipped(reason) from None
            if isinstance(error, InterfaceError):
                raise LaunchError(error, call.name, call.place) from None
            if isinstance(error, MemoryError) or arrays.is_out_of_memory(error):
                raise DeviceError(Failure.OUT_OF_MEMORY, f"in {call.name}") from None
            told = as_users_error(error, call)
            if self._on_cpu and asks_for_cuda(error, told):
                raise Skipped(f"{call.name} needs a GPU at {told.location}: {told}") from None
            raise told from None


def _await_threads(started: set[threading.Thread]) -> None:
    """Give the threads that the function left behind a moment to show that they write."""
    end = time.monotonic() + _THREAD_SECONDS
    for thread in started:
        if not isinstance(thread, threading._DummyThread):  # Such as autograd's, which cannot be joined.
            thread.join(max(0.0, end - time.monotonic()))


def _unguarded(call: Call, buffer: Buffer) -> Finding:
    message = (
        f"'{buffer.name}' had no poison and no guards: {call.name} returned memory that was allocated "
        "before the call, in another thread, or by another library."
    )
    return Finding("not_checked", message, buffer.name)


def _late(call: Call, buffer: Buffer) -> Finding:
    message = (
        f"'{buffer.name}' was still being written, by another stream or thread, when {call.name} returned. "
        "Make the current stream wait for that work."
    )
    return Finding("race", message, buffer.name, call.place.locate())
