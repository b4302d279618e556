"""Running torch code in float64 on the CPU, whatever its own tensors are. This imports torch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from gpuwatch.tensors import map_tensors, to_array
from gpuwatch.workloads.torch_modules import module_state


def call_in_float64(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Return what the function does, with arrays for its tensors."""
    default, mode = torch.get_default_dtype(), _Float64()
    state = [(slot, slot.get()) for slot in module_state([function])]
    # These get no stand-in, so they work on other memory meanwhile.
    lent = {each: (each.data, each.grad) for _, each in state if _is_wide(each) and not is_lazy(each)}
    for tensor in lent:
        tensor.data, tensor.grad = tensor.data.clone(), None
    torch.set_default_dtype(torch.float64)
    try:
        # The fused forms of attention hide their steps from the trials of rounding.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), mode:
            results = function(*args, **kwargs)
        return map_tensors(lambda tensor: to_array(mode.widened(tensor)), results)
    finally:
        torch.set_default_dtype(default)
        for tensor, (data, grad) in lent.items():
            tensor.data, tensor.grad = data, grad
        for slot, tensor in state:  # One of another shape is a cache that has grown.
            if (now := slot.get()) is not tensor and getattr(now, "shape", None) == tensor.shape:
                slot.set(tensor)


def _is_wide(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_cpu and (tensor.dtype == torch.float64 or not tensor.is_floating_point()))


class _Float64(TorchFunctionMode):  # type: ignore[misc]
    """Each narrow float tensor, such as a module's parameter, has a float64 copy that stands in for it.

    So a cast still rounds, but no arithmetic is narrow. Gradients and running statistics go to the copies,
    which leaves a module as it was.
    """

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # The original keeps its id taken.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        wide, options = map_tensors(self.widened, (args, kwargs or {}))
        if func is torch.Tensor.view and any(
            isinstance(each, torch.dtype) for each in (*args, *options.values())
        ):
            wide = (wide[0].to(args[0].dtype), *wide[1:])  # It is after the bits.
        return func(*wide, **options)

    def widened(self, tensor: torch.Tensor) -> torch.Tensor:
        if _is_wide(tensor):
            return tensor
        if id(tensor) not in self._copies:
            dtype = torch.float64 if tensor.is_floating_point() else tensor.dtype
            with torch.enable_grad():
                copy = tensor.to("cpu", dtype)
            if tensor.is_leaf:
                copy = copy.detach().requires_grad_(tensor.requires_grad)
            self._copies[id(tensor)] = tensor, copy
        return self._copies[id(tensor)][1]
