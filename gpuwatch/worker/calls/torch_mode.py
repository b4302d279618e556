"""The dispatch mode that moves each tensor that a function makes between guard bands."""

import math
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch._C._dynamo import eval_frame, guards
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gpuwatch.dtypes import DType, as_dtype
from gpuwatch.errors import InputError
from gpuwatch.worker.calls.allocations import Allocations
from gpuwatch.worker.calls.torch_precision import note_precision
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.workloads.buffers import Role

_BELOW_MODES = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)
_RESIZES = ("resize_", "resize_as_")


class GuardingMode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, device: torch.device, allocations: Allocations, watch: Watch) -> None:
        super().__init__()
        self._device, self._allocations, self._watch = device, allocations, watch
        self._stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        watch.before_launch = self._delay_other_stream
        watch.delay_start(torch.cuda._sleep)

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise torch.compile would silently run the function as it was written."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """torch's way of skipping imports Dynamo, which takes seconds. See the end of this file."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self._watch.guards or not isinstance(func, torch._ops.OpOverload) or self._capturing():
            return func(*args, **kwargs)
        given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if func.namespace not in ("aten", "prims", "prim") and given and all(map(_is_plain, given)):
            # The body of a custom operator is out of a mode's sight, unless the mode is entered again.
            keys = torch._C._dispatch_keys(given[0])
            for each in given[1:]:
                keys |= torch._C._dispatch_keys(each)
            with self:
                return func.redispatch(keys & _BELOW_MODES, *args, **kwargs)
        name = func.overloadpacket.__name__
        if name in _RESIZES and _is_plain(args[0]) and args[0].device == self._device:
            with self._watch.paused():
                self._make_room(args[0], math.prod(getattr(args[1], "shape", args[1])))
        if not func.is_view:
            self._delay_other_stream()
        # `lift_fresh` returns its argument, which `torch.tensor` has just made.
        known = {
            each.untyped_storage().data_ptr() for each in given if _is_plain(each) and name != "lift_fresh"
        }
        result = _resizing_outputs(func, args, kwargs)
        with self._watch.paused():
            if given:
                note_precision(self._watch.log, name, given[0].dtype, self._device.type)
            if name != "set_":
                self._guard_new(name, result, known)
        return result

    def _guard_new(self, name: str, result: Any, known: set[int]) -> None:
        moved: dict[int, torch.Tensor] = {}
        for tensor in tree_leaves(result):
            if not _is_plain(tensor) or tensor.device != self._device:
                continue
            storage = tensor.untyped_storage()
            # Memory that cannot be resized is another's, such as a NumPy array's.
            if storage.data_ptr() in known or not storage.nbytes() or not storage.resizable():
                continue
            if storage.data_ptr() not in moved:
                moved[storage.data_ptr()] = self._guarded(name, tensor)
            else:
                shared = moved[storage.data_ptr()].untyped_storage()
                tensor.set_(shared, tensor.storage_offset(), tensor.shape, tensor.stride())

    def _guarded(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        storage, empty = tensor.untyped_storage(), "empty" in name
        role: Role = "output" if empty or "zeros" in name else "input"
        late = self._watch.starts_late or self._on_other_stream()
        # Until a stream that is late writes it, the memory must not hold an earlier answer.
        with torch.cuda.stream(_stream_for_poison(self._device)) if late else nullcontext():
            made = self._allocations.make(
                self._watch, storage.nbytes(), _element_type(tensor.dtype), role, poisoned=empty or late
            )
            if late:
                torch.cuda.current_stream(self._device).synchronize()
        if not empty:
            self._delay_other_stream()  # The wait above may have outlasted the operator's own delay.
            made.data.copy_(made.data.new_empty(0).set_(storage))
        place(tensor, made.data, tensor.storage_offset(), tensor.shape, tensor.stride())
        made.owner = weakref.ref(tensor.untyped_storage())
        return tensor

    def _make_room(self, tensor: torch.Tensor, elements: int) -> None:
        """Guarded memory cannot grow, so a tensor that is about to is moved."""
        storage, elements = tensor.untyped_storage(), tensor.storage_offset() + elements
        if elements * tensor.element_size() > storage.nbytes():
            larger = self._guarded("empty", tensor.new_empty(elements)).untyped_storage()
            if storage.nbytes():
                larger[: storage.nbytes()].copy_(storage)
            tensor.set_(larger, tensor.storage_offset(), tensor.shape, tensor.stride())

    def _capturing(self) -> bool:
        return self._stream is not None and bool(torch.cuda.is_current_stream_capturing())

    def _delay_other_stream(self) -> None:
        if self._on_other_stream() and not self._capturing():
            self._watch.delay(torch.cuda._sleep)

    def _on_other_stream(self) -> bool:
        return self._stream is not None and torch.cuda.current_stream(self._device) != self._stream


@cache
def _stream_for_poison(device: torch.device) -> torch.cuda.Stream:
    """torch hands out the streams of a priority in rotation, so a function is unlikely to get this one."""
    return torch.cuda.Stream(device, priority=-2)


def _resizing_outputs(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """An operator may grow its `out`, whose contents do not matter. Guarded memory cannot grow."""
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        outputs = [kwargs[each.name] for each in func._schema.arguments if each.is_out]
        if not outputs or "not resizable" not in str(error):
            raise
    for output in tree_leaves(outputs):
        output.set_()
    return func(*args, **kwargs)


def place(
    tensor: torch.Tensor, data: torch.Tensor, offset: int, shape: Sequence[int], strides: Sequence[int]
) -> None:
    """Point a tensor at some bytes. Its storage is those alone, wherever memory has addresses."""
    storage, start = data.untyped_storage(), data.storage_offset()
    if data.device.type == "mps":
        offset += start // tensor.element_size()
    else:
        storage = storage[start : start + data.numel()]
    tensor.set_(storage, offset, shape, strides)


def _is_plain(value: Any) -> bool:
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and not (value.is_nested or value.is_quantized or value._is_zerotensor())
    )


@cache
def _element_type(dtype: torch.dtype) -> DType:
    try:
        return as_dtype(str(dtype.to_real() if dtype.is_complex else dtype).removeprefix("torch."))
    except InputError:
        return np.dtype(np.uint8)


def _empty_strided(device: str, size: Sequence[int], stride: Sequence[int], dtype: torch.dtype) -> Any:
    return torch.empty_strided(size, stride, dtype=dtype, device=device)


# The code that torch.compile generates allocates through these shortcuts, which no mode sees.
for _type in ("cpu", "cuda", "xpu"):
    setattr(guards, f"_empty_strided_{_type}", partial(_empty_strided, _type))
eval_frame.set_code_exec_strategy(
    GuardingMode.__torch_dispatch__.__code__,
    eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP),
)
