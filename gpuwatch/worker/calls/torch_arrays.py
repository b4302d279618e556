"""torch's tensors, on any of its devices."""

import copy
import sys
import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakKeyDictionary

import torch

from gpuwatch.devices.contract import Bytes
from gpuwatch.devices.errors import Failure
from gpuwatch.devices.torch.device import failing_as, make_current, synchronize
from gpuwatch.errors import InputError
from gpuwatch.tensors import torch_dtype
from gpuwatch.worker.calls.allocations import allocations_of
from gpuwatch.worker.calls.library import Described, Library
from gpuwatch.worker.calls.torch_mode import GuardingMode, place
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.workloads.buffers import Buffer
from gpuwatch.workloads.errors import NotRun, Skipped

_MOST_COMPILATIONS = 1 << 16
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def open_library(torch_name: str) -> Library:
    device = torch.device(torch_name)
    if not torch.get_device_module(device).is_available():
        raise NotRun(f"torch {torch.__version__} cannot use this device; install a build for {device.type}")
    return TorchArrays(device)


def _host_bytes(tensor: torch.Tensor) -> Any:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()


class TorchArrays(Library):
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._moved: WeakKeyDictionary[torch.nn.Module, tuple[object, torch.nn.Module]] = WeakKeyDictionary()
        make_current(device)

    def wrap(self, shared: object) -> torch.Tensor:
        return torch.as_tensor(shared, device=self._device)

    def view(self, data: torch.Tensor, buffer: Buffer) -> torch.Tensor:
        try:
            tensor = torch.empty(0, dtype=torch_dtype(buffer.dtype), device=self._device)
        except (InputError, TypeError):
            raise Skipped(f"torch has no {buffer.dtype} on this device") from None
        place(tensor, data, buffer.offset, buffer.shape, buffer.strides)
        return tensor

    def adopt(self, value: Any) -> Any:
        """A module is moved as a copy, since the reference may use the original."""
        if isinstance(value, torch.Tensor):
            return value.to(self._device)
        if not isinstance(value, torch.nn.Module):
            return value
        tensors = [*value.parameters(), *value.buffers()]
        if all(each.device == self._device for each in tensors):
            return value
        # One module may serve many cases, each of which casts it, fills it or sets its mode.
        state = (
            [(each.dtype, each.shape, zlib.crc32(_host_bytes(each))) for each in tensors],
            [each.training for each in value.modules()],
        )
        if value not in self._moved or self._moved[value][0] != state:
            self._moved[value] = state, copy.deepcopy(value).to(self._device)
        return self._moved[value][1]

    def empty(self, nbytes: int) -> torch.Tensor:
        with torch.inference_mode(False):  # Or its guards could not be laid again after the call.
            return torch.empty(nbytes, dtype=torch.uint8, device=self._device)

    def upload(self, data: Bytes) -> torch.Tensor:
        return torch.from_numpy(data).to(self._device)

    def download(self, pieces: Sequence[torch.Tensor]) -> Bytes:
        joined: Bytes = torch.cat(list(pieces)).cpu().numpy()
        return joined

    def describe(self, result: Any) -> Described | str:
        # A subclass could put off its work until its values are asked for.
        if type(result) not in (torch.Tensor, torch.nn.Parameter):
            return f"{type(result).__name__}, not a torch.Tensor"
        if result.layout != torch.strided or result.is_nested:
            return "a sparse or nested tensor"
        if result.device != self._device:
            return f"a tensor on {result.device}, not on {self._device}"
        return Described(tuple(result.shape), str(result.dtype).removeprefix("torch."), result.data_ptr())

    def bits(self, array: torch.Tensor) -> torch.Tensor:
        return array.detach().resolve_neg().view(_INTEGERS[array.element_size()])

    def copy(self, array: torch.Tensor) -> torch.Tensor:
        return array.clone()

    def guarding(self, watch: Watch) -> AbstractContextManager[object]:
        if dynamo := sys.modules.get("torch._dynamo"):
            # A sweep has more shapes than it allows, and beyond them it would run the function uncompiled.
            dynamo.config.recompile_limit = dynamo.config.accumulated_recompile_limit = _MOST_COMPILATIONS
        mode: AbstractContextManager[object] = GuardingMode(self._device, allocations_of(self), watch)
        return mode

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self._device.type != "cpu":
            torch.get_device_module(self._device).manual_seed(seed)

    def synchronize(self) -> None:
        with failing_as(Failure.DEVICE_LOST):
            synchronize(self._device)

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator: can't allocate" in str(
            error
        )
