"""The parameters and running statistics of the modules that a function uses. This imports torch."""

import inspect
from collections.abc import Iterator
from functools import partial
from types import CellType
from typing import Any, NamedTuple

import torch

_EMPTY = CellType()


class Slot(NamedTuple):
    """A tensor's place in a module. `module.to` or an assignment may put another tensor there."""

    owner: torch.nn.Module
    name: str  # As in the outermost module's state_dict.
    is_parameter: bool

    def get(self) -> Any:
        return getattr(self.owner, self.name.rpartition(".")[2], None)

    def set(self, tensor: torch.Tensor) -> None:
        setattr(self.owner, self.name.rpartition(".")[2], tensor)


def module_state(values: list[Any]) -> Iterator[Slot]:
    """Buffers that are not persistent are left out, since they are caches."""
    for module in _modules(values, set()):
        owners, persistent = dict(module.named_modules()), module.state_dict(keep_vars=True)
        names = {name: True for name, _ in module.named_parameters()}
        names |= {name: False for name, _ in module.named_buffers() if name in persistent}
        for name, is_parameter in names.items():
            yield Slot(owners[name.rpartition(".")[0]], name, is_parameter)


def _modules(values: list[Any], seen: set[int]) -> Iterator[torch.nn.Module]:
    """A function's modules are those that it names. The tensors that it names may be caches, and stay."""
    for value in values:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, torch.nn.Module):
            yield value
        elif isinstance(value, partial):
            yield from _modules([value.func, *value.args, *value.keywords.values()], seen)
        elif inspect.ismethod(value):
            yield from _modules([value.__self__], seen)
        elif inspect.isfunction(value):
            named = map(value.__globals__.get, value.__code__.co_names)
            yield from (each for each in named if isinstance(each, torch.nn.Module))
            cells = (cell for cell in value.__closure__ or () if cell != _EMPTY)
            yield from _modules([cell.cell_contents for cell in cells], seen)
