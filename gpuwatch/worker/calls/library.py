"""What a call needs of an array library. All else is the same for torch and CuPy, on any device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from gpuwatch.devices.contract import Bytes
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.workloads.buffers import Buffer
from gpuwatch.workloads.errors import NotRun

DeviceBytes = Any  # A one-dimensional array of bytes, which can be sliced, reshaped and assigned to.
DeviceArray = Any


class Described(NamedTuple):
    shape: tuple[int, ...]
    dtype: str  # As NumPy names it.
    address: int


class Library(ABC):
    """Its work goes to the current stream. A failure of the device is raised as `DeviceError`."""

    @abstractmethod
    def wrap(self, shared: object) -> DeviceBytes:
        """Take what `Device.share` returned."""

    @abstractmethod
    def view(self, data: DeviceBytes, buffer: Buffer) -> DeviceArray:
        """Return the buffer's elements in these bytes, as an array that knows of no memory around them."""

    @abstractmethod
    def adopt(self, value: Any) -> Any:
        """Return the function, or an argument that is no buffer, as it must be for this device."""

    @abstractmethod
    def empty(self, nbytes: int) -> DeviceBytes: ...

    @abstractmethod
    def upload(self, data: Bytes) -> DeviceBytes:
        """Wait for the copy, so that any stream may read it next, but not for other streams."""

    @abstractmethod
    def download(self, pieces: Sequence[DeviceBytes]) -> Bytes:
        """Return the pieces, joined."""

    @abstractmethod
    def describe(self, result: object) -> Described | str:
        """Describe a plain array on this device, or say what else it is."""

    def addresses(self, data: DeviceBytes) -> range:
        described = self.describe(data)
        assert isinstance(described, Described)
        return range(described.address, described.address + len(data))

    @abstractmethod
    def bits(self, array: DeviceArray) -> DeviceArray:
        """View an array as integers of the same width, which no copy can alter."""

    @abstractmethod
    def copy(self, array: DeviceArray) -> DeviceArray: ...

    @abstractmethod
    def guarding(self, watch: Watch) -> AbstractContextManager[object]:
        """Have what is allocated meanwhile come from this library's `Allocations`."""

    @abstractmethod
    def seed(self, seed: int) -> None: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for every stream."""

    @abstractmethod
    def is_out_of_memory(self, error: BaseException) -> bool: ...


@cache
def library(name: str, torch_name: str) -> Library:
    """Return a library for the device that torch calls `torch_name`."""
    try:
        module = import_module(f"{__package__}.{name}_arrays")
    except ImportError as error:
        raise NotRun(f"{name} cannot be imported: {error}") from None
    opener: Callable[[str], Library] = module.open_library
    return opener(torch_name)
