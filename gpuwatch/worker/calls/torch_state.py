"""The modules and tensors that a function is given besides buffers, which outlast its calls."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from gpuwatch.model.findings import Finding
from gpuwatch.workloads.calls import Call
from gpuwatch.workloads.torch_modules import module_state, named_tensors


class _Saved(NamedTuple):
    tensor: torch.Tensor
    find: Callable[[], Any]  # Returns what has its place by now.
    original: torch.Tensor  # The same memory, wherever `tensor` is moved.
    contents: torch.Tensor
    what: str | None  # None if it may change, as a module's running statistics do.
    call: Call


class TorchState:
    """Lets each run of a case, and then its reference, start from what the workload made."""

    def __init__(self, references: list[Any]) -> None:
        self._references = references
        self._saved: dict[int, _Saved] = {}

    def save(self, call: Call, function: Any, arguments: Any) -> None:
        for find, what in _tensors(function, arguments, self._references):
            if id(tensor := find()) not in self._saved and _has_storage(tensor):
                contents = _bytes(tensor.untyped_storage()).clone()
                self._saved[id(tensor)] = _Saved(tensor, find, tensor.detach(), contents, what, call)
                tensor.grad = None

    def restore(self) -> list[Finding]:
        saved, self._saved, findings = self._saved, {}, []
        for tensor, find, original, contents, what, call in saved.values():
            tensor.grad = None
            changed = _put_back(_bytes(original.untyped_storage()), contents)
            if _has_storage(now := find()) and not _is_same_memory(now, original):
                changed |= _put_back(now.data, original)
            if changed and what:
                message = f"{call.name} changed {what}. If it may, pass a case.inout or case.scratch."
                findings.append(Finding("input_modified", message, None, call.place.locate()))
        return findings


def _put_back(now: torch.Tensor, before: torch.Tensor) -> bool:
    """Return whether it had changed. What has another shape or type by now is left alone."""
    if (now.shape, now.dtype) != (before.shape, before.dtype):
        return False
    if torch.equal(*(each.to(now.device).contiguous().view(-1).view(torch.uint8) for each in (now, before))):
        return False
    now.copy_(before)
    return True


def _is_same_memory(one: torch.Tensor, other: torch.Tensor) -> bool:
    return bool(one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr())


def _tensors(
    function: Any, arguments: Any, references: list[Any]
) -> Iterator[tuple[Callable[[], Any], str | None]]:
    given = tree_leaves(arguments)
    for tensor in (each for each in given if isinstance(each, torch.Tensor)):
        yield partial(lambda same: same, tensor), f"its argument of the shape {tuple(tensor.shape)}"
    for slot in module_state([function, *given]):
        yield slot.get, f"the parameter '{slot.name}'" if slot.is_parameter else None
    # Any other tensor that the function names may be a cache, and is left alone.
    for tensor in named_tensors(references):
        yield partial(lambda same: same, tensor), f"a reference's tensor of the shape {tuple(tensor.shape)}"


def _has_storage(value: Any) -> bool:
    plain = type(value) in (torch.Tensor, torch.nn.Parameter)
    return plain and value.layout == torch.strided and not value.is_meta


def _bytes(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
