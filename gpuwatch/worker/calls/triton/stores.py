"""Refusing an interpreted store that lies beyond the guards, where it would corrupt the worker unseen."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from triton.runtime import interpreter

from gpuwatch.devices.contract import Memory
from gpuwatch.dtypes import Array
from gpuwatch.judge.poison import GUARD_BYTES
from gpuwatch.model.findings import Finding
from gpuwatch.worker.calls.allocations import Allocation, users_line
from gpuwatch.worker.calls.hooks import Wrapper, around
from gpuwatch.worker.calls.watch import Watch
from gpuwatch.workloads.errors import SourceLine


class _Reach:
    """The memory that one launch may write."""

    current: ClassVar["_Reach | None"] = None

    def __init__(self, watch: Watch, arguments: Iterable[Any]) -> None:
        self._watch = watch
        self._sink = np.zeros(1, np.uint64)  # Takes what is refused, since not every atomic has a mask.
        self._spans = [range(self._sink.ctypes.data, self._sink.ctypes.data + self._sink.nbytes)]
        for storage in _storages(arguments):
            # One that can be resized has no guards. What hits a guard is told from there, with its index.
            self._spans.append(_span(storage, 0 if storage.resizable() else GUARD_BYTES))
        self._knows_all = False
        self._told: set[SourceLine | None] = set()

    def confined(self, pointers: Any, mask: Array | bool) -> Any:
        written = np.broadcast_to(mask, pointers.data.shape).astype(bool)
        if not (addresses := pointers.data[written]).size:
            return pointers
        low, high = int(addresses.min()), int(addresses.max())
        if any(low in span and high in span for span in self._spans):
            return pointers
        if (stray := written & self._outside(pointers.data)).any() and not self._knows_all:
            # An offset may be the distance from one tensor to another, which is no argument.
            self._spans += _live_spans()
            self._knows_all = True
            stray &= self._outside(pointers.data)
        if not stray.any():
            return pointers
        self._tell()
        diverted = np.where(stray, np.uint64(self._sink.ctypes.data), pointers.data)
        return interpreter.TensorHandle(diverted, pointers.dtype)

    def _outside(self, addresses: Array) -> Array:
        inside = [(addresses >= span.start) & (addresses < span.stop) for span in self._spans]
        return np.asarray(~np.any(inside, axis=0))

    def _tell(self) -> None:
        if (place := users_line()) not in self._told:
            self._told.add(place)
            message = f"{self._watch.kernel} wrote to an address that lies in no tensor."
            self._watch.log.findings.append(Finding("overrun", message, location=place and place.locate()))


def install() -> None:
    @around(interpreter.InterpreterBuilder, "create_masked_store")
    def store(original: Wrapper, builder: Any, pointers: Any, values: Any, mask: Any, *rest: Any) -> Any:
        return original(builder, _confined(pointers, mask.data), values, mask, *rest)

    @around(interpreter.InterpreterBuilder, "create_atomic_rmw")
    def modify(original: Wrapper, builder: Any, kind: Any, pointers: Any, values: Any, *rest: Any) -> Any:
        return original(builder, kind, _confined(pointers, rest[0].data), values, *rest)

    @around(interpreter.InterpreterBuilder, "create_atomic_cas")
    def swap(original: Wrapper, builder: Any, pointers: Any, *rest: Any) -> Any:
        return original(builder, _confined(pointers, True), *rest)

    @around(interpreter.InterpreterBuilder, "create_int_to_ptr")
    def from_integer(original: Wrapper, /, *args: Any) -> Any:
        _Reach.current = None  # A table of pointers may lead to anyone's memory.
        return original(*args)


@contextmanager
def confining(watch: Watch, arguments: Iterable[Any]) -> Iterator[None]:
    _Reach.current = _Reach(watch, arguments)
    try:
        yield
    finally:
        _Reach.current = None


def _confined(pointers: Any, mask: Array | bool) -> Any:
    return _Reach.current.confined(pointers, mask) if _Reach.current else pointers


def _storages(arguments: Iterable[Any]) -> Iterator[torch.UntypedStorage]:
    for each in arguments:
        if isinstance(each, torch.Tensor):
            yield each.untyped_storage()
        elif isinstance(each, tuple):
            yield from _storages(each)
        elif hasattr(each, "base"):  # A descriptor, or what `triton.reinterpret` returns.
            yield from _storages([each.base])


def _span(storage: torch.UntypedStorage, margin: int = 0) -> range:
    return range(storage.data_ptr() - margin, storage.data_ptr() + storage.nbytes() + margin)


def _live_spans() -> set[range]:
    """Return where every tensor lies, but for the blocks that gpuwatch cuts them from. It is slow."""
    spans, blocks = set(), []
    for each in gc.get_objects():
        if (kind := type(each)) in (torch.Tensor, torch.nn.Parameter):
            if torch._C._has_storage(each) and each.is_cpu and not torch._is_functional_tensor(each):
                spans.add(_span(each.untyped_storage()))
        elif kind is Allocation:
            blocks.append(each.whole)
        elif issubclass(kind, Memory):
            blocks.append(getattr(each, "data", None))
    return spans - set(map(_span, _storages(blocks)))
