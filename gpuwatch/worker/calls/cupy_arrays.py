"""CuPy's arrays, on a CUDA device."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cupy

from gpuwatch.devices.contract import Bytes
from gpuwatch.devices.errors import DeviceError, Failure
from gpuwatch.worker.calls.allocations import allocations_of
from gpuwatch.worker.calls.hooks import Wrapper, around
from gpuwatch.worker.calls.library import Described, Library
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.workloads.buffers import Buffer

_SLEEP = cupy.RawKernel(
    'extern "C" __global__ void gpuwatch_sleep(long long cycles) {'
    "    for (long long end = clock64() + cycles; clock64() < end;) {}"
    "}",
    "gpuwatch_sleep",
)


def _sleep(cycles: int) -> None:
    _SLEEP((1,), (1,), (cupy.int64(cycles),))


@around(cupy.cuda.Stream, "__enter__", "use")
def _make_current(original: Wrapper, stream: cupy.cuda.Stream) -> Any:
    """CuPy has no hook for a launch, so a stream is held up as the function turns to it."""
    result = original(stream)
    if (watch := Watch.current) and watch.guards:
        watch.before_launch()
    return result


def open_library(torch_name: str) -> Library:
    return CupyArrays(int(torch_name.removeprefix("cuda:")))


class _Owner:
    """Keeps an allocation for as long as an array uses it, and tells when none does."""

    def __init__(self, data: cupy.ndarray) -> None:
        self.data = data


class CupyArrays(Library):
    def __init__(self, ordinal: int) -> None:
        self._device = cupy.cuda.Device(ordinal)
        self._device.use()
        self._for_poison = cupy.cuda.Stream(non_blocking=True)
        _sleep(0)  # Loading it waits for every stream, which would hide a missing wait.

    def wrap(self, shared: object) -> cupy.ndarray:
        return cupy.asarray(shared)

    def view(self, data: cupy.ndarray, buffer: Buffer) -> cupy.ndarray:
        width = buffer.dtype.itemsize
        start = self._pointer(_Owner(data)) + buffer.offset * width
        return cupy.ndarray(buffer.shape, buffer.dtype, start, tuple(each * width for each in buffer.strides))

    def adopt(self, value: Any) -> Any:
        return value

    def empty(self, nbytes: int) -> cupy.ndarray:
        return cupy.empty(nbytes, cupy.uint8)

    def upload(self, data: Bytes) -> cupy.ndarray:
        return cupy.asarray(data, blocking=True)

    def download(self, pieces: Sequence[cupy.ndarray]) -> Bytes:
        joined: Bytes = cupy.concatenate(list(pieces)).get()
        return joined

    def describe(self, result: Any) -> Described | str:
        if type(result) is not cupy.ndarray:
            return f"{type(result).__module__}.{type(result).__name__}, not a cupy.ndarray"
        if result.size and result.device != self._device:
            return f"an array on device {result.device.id}, not on {self._device.id}"
        return Described(result.shape, result.dtype.name, result.data.ptr)

    def bits(self, array: cupy.ndarray) -> cupy.ndarray:
        return array.view(f"u{array.itemsize}")

    def copy(self, array: cupy.ndarray) -> cupy.ndarray:
        return array.copy()

    @contextmanager
    def guarding(self, watch: Watch) -> Iterator[None]:
        usual, stream = cupy.cuda.get_allocator(), cupy.cuda.get_current_stream()

        def delay_other_stream() -> None:
            current = cupy.cuda.get_current_stream()
            if current.ptr != stream.ptr and not current.is_capturing():
                watch.delay(_sleep)

        def allocate(nbytes: int) -> cupy.cuda.MemoryPointer:
            if not nbytes or not watch.guards or cupy.cuda.get_current_stream().is_capturing():
                return usual(nbytes)
            late = watch.starts_late or cupy.cuda.get_current_stream().ptr != stream.ptr
            with watch.paused(), self._for_poison if late else stream:
                made = allocations_of(self).make(watch, nbytes, watch.likely_type, "output", poisoned=True)
                if late:  # The poison must be there before any stream reads or writes.
                    self._for_poison.synchronize()
                made.owner = weakref.ref(owner := _Owner(made.data))
            delay_other_stream()
            return self._pointer(owner)

        watch.before_launch = delay_other_stream
        watch.delay_start(_sleep)
        with cupy.cuda.using_allocator(None if watch.run is None else allocate):
            yield

    def seed(self, seed: int) -> None:
        """It would load cuRAND, so it is left to a function that draws."""

    def synchronize(self) -> None:
        try:
            self._device.synchronize()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise DeviceError(Failure.DEVICE_LOST, str(error)) from None

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, cupy.cuda.memory.OutOfMemoryError)

    def _pointer(self, owner: _Owner) -> cupy.cuda.MemoryPointer:
        memory = cupy.cuda.UnownedMemory(owner.data.data.ptr, owner.data.nbytes, owner, self._device.id)
        return cupy.cuda.MemoryPointer(memory, 0)
